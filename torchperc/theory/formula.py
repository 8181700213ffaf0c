"""Read a nested formula. There is no recursion, so any depth works."""

import re
from functools import reduce
from typing import NamedTuple

_TOKENS = re.compile(r"(~\s*)?x(\d+)|\S")


class _Literal(NamedTuple):
    variable: int
    negated: bool
    operator: str = ""  # what joins it to the literals before it


_Chain = list[_Literal]  # from the inside out


def parse_nested(formula: str) -> tuple[tuple[bool, ...], tuple[bool, ...]]:
    """Return which literals are negated, and which operators are |. & binds before |."""
    if not isinstance(formula, str):
        raise ValueError(f"the formula must be text, not a {type(formula).__name__}")
    groups: list[list[_Chain | str]] = [[]]
    for token in _TOKENS.finditer(formula.translate(str.maketrans("¬∧∨", "~&|"))):
        if token[2]:
            groups[-1].append([_Literal(int(token[2]), bool(token[1]))])
        elif token[0] in "&|":
            groups[-1].append(token[0])
        elif token[0] == "(":
            groups.append([])
        elif token[0] == ")" and len(groups) > 1:
            inner = _group(groups.pop())
            groups[-1].append(inner)
        elif token[0] == "~":
            raise ValueError("not nested: ~ may stand only right before a variable")
        else:
            raise ValueError(
                f"unexpected {token[0]!r} at character {token.start() + 1}: "
                "a formula holds x1, x2, …, ~, &, | and matching parentheses"
            )
    if len(groups) > 1:
        raise ValueError("a parenthesis is not closed")
    chain = _group(groups[0])
    _check_variables([literal.variable for literal in chain])
    return tuple(one.negated for one in chain), tuple(one.operator == "|" for one in chain[1:])


def _group(items: list[_Chain | str]) -> _Chain:
    chains = [item for item in items[::2] if isinstance(item, list)]
    operators = [item for item in items[1::2] if isinstance(item, str)]
    if not len(chains) == len(operators) + 1 == (len(items) + 2) // 2:
        raise ValueError("a formula needs operands, with one & or | between each two")
    terms = chains[:1]
    for operator, chain in zip(operators, chains[1:], strict=True):
        terms.append(_join(terms.pop(), "&", chain) if operator == "&" else chain)
    return reduce(lambda left, right: _join(left, "|", right), terms)


def _join(left: _Chain, operator: str, right: _Chain) -> _Chain:
    outer, inner = sorted((left, right), key=lambda chain: (len(chain), -chain[0].variable))
    if len(outer) > 1:
        raise ValueError(f"not nested: one side of each {operator} must be a single literal")
    inner.append(outer[0]._replace(operator=operator))
    return inner


def _check_variables(variables: list[int]) -> None:
    if len(set(variables)) < len(variables):
        twice = next(one for one in variables if variables.count(one) > 1)
        raise ValueError(f"not nested: x{twice} appears more than once")
    for expected, found in enumerate(variables, 1):
        if found != expected:
            raise ValueError(
                "not nested: from the inside out the variables must be x1, x2, … in order, "
                f"but x{found} stands where x{expected} belongs"
            )
