"""Numbers without rounding. Every float is a fraction, so claims about floats can be proved."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any

Vector = tuple[Fraction, ...]


def exact(value: Any, name: str) -> Fraction:
    """Return the very value of a finite number."""
    try:
        number = value.item() if hasattr(value, "item") else value
        return Fraction(*number.as_integer_ratio())
    except (AttributeError, OverflowError, RuntimeError, ValueError):
        raise ValueError(f"{name} must be a finite number, not {value!r}") from None


@lru_cache  # a learner asks about the same settings after every mistake
def simplest(value: Fraction) -> Fraction:
    """Undo the rounding of a simple fraction, such as 0.1 or 1/6."""
    simple = value.limit_denominator(10**6)
    return simple if abs(simple - value) * 2**50 <= abs(value) else value


def setting(value: Any, name: str, *, above: int = 0, below: float = math.inf) -> Fraction:
    """Return a setting as the fraction that it stands for, if it lies in the open interval."""
    number = exact(value, name)
    if not above < number < below:
        limit = f" and below {below}" if below < math.inf else ""
        raise ValueError(f"{name} must be above {above}{limit}, not {value}")
    return simplest(number) if isinstance(value, float) else number


def exact_vector(values: Any, name: str, length: int | None = None) -> Vector:
    """Return the very values of a sequence, array or tensor."""
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a sequence of numbers, not {values!r}")
    vector = tuple(exact(value, f"each entry of {name}") for value in values)
    if not vector or length not in (None, len(vector)):
        raise ValueError(f"{name} must have {length or 'some'} entries, not {len(vector)}")
    return vector


def integers(values: Iterable[Fraction | float]) -> tuple[list[int], int]:
    """Return the numerators over the least common denominator, and that denominator."""
    ratios = [value.as_integer_ratio() for value in values]
    common = math.lcm(*{denominator for _, denominator in ratios})
    return [numerator * (common // denominator) for numerator, denominator in ratios], common


def squared_norm(values: Iterable[Fraction | float]) -> Fraction:
    numerators, denominator = integers(values)
    return Fraction(sum(numerator**2 for numerator in numerators), denominator**2)


def square_root(value: Fraction, *, up: bool) -> float:
    """Return a float next to √value, on the side that keeps a bound true."""
    half = (value.numerator.bit_length() - value.denominator.bit_length()) // 2
    root = math.ldexp(math.sqrt(value / Fraction(4) ** half), half)
    while (Fraction(root) ** 2 < value) if up else (Fraction(root) ** 2 > value):
        root = math.nextafter(root, math.inf if up else 0)
    return root
