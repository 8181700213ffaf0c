"""torchperc certify FILE"""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TYPE_CHECKING, Any

from torchperc.cli import options
from torchperc.cli.reading import COLUMNS, DIALECT, with_options

if TYPE_CHECKING:
    from torchperc.theory import Certificate


@with_options(COLUMNS | DIALECT)
def certify(file: options.File, as_json: options.AsJson = False, **reading: Any) -> None:
    """Prove whether a plane separates the two classes, and bound the perceptron's mistakes."""
    from torchperc.cli import summary
    from torchperc.files.examples import read_examples

    examples = read_examples(file, **reading)
    if len(examples.classes) > 2:
        raise ValueError(f"{file}: certify needs two classes, not {len(examples.classes)}")

    from torchperc import theory

    found = theory.certify(examples.x, examples.t)
    facts, lines = summary.describe(examples)
    facts |= {
        "separable": found.separable,
        "margin": found.margin,
        "optimal": found.optimal,
        "radius": found.radius,
        "mistake_bound": found.mistake_bound,
        "witness": None if found.witness is None else found.witness.tolist(),
    }
    summary.report((facts, lines + _verdict(found)), as_json=as_json)


def _verdict(found: "Certificate") -> list[str]:
    if found.multipliers:
        return [
            "verdict   not separable: no order of the rows makes the perceptron converge",
            f"witness   {len(found.multipliers):,} rows mix to one point in both classes' "
            "convex hulls (--json gives it)",
        ]
    if found.margin is None:
        return ["verdict   undecided: rounding leaves it open, and an exact search is too long"]
    # Rounded so that the printed numbers are bounds too.
    margin = Context(6, ROUND_FLOOR).create_decimal(found.margin)
    radius = Context(6, ROUND_CEILING).create_decimal(found.radius)
    return [
        "verdict   separable",
        f"margin    {margin:g}, " + ("the largest possible" if found.optimal else "or more"),
        f"radius    {radius:g}",
        f"bound     at most {found.mistake_bound:,} mistakes from zero, in any order",
    ]
