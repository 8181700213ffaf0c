"""What the text of a cell means."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice

GAPS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
# Among words these are values, such as the class beside "+".
NUMBER_GAPS = GAPS | {"-", "none"}
NUMBER = re.compile(r"[-+]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d{1,4})?+", re.ASCII)
# Meant as a number: 1,5 or $3 or (4.9) or 7 kg, an infinity, or a spreadsheet's #DIV/0!.
_MISSPELLED_NUMBER = re.compile(
    r"[^\w<>]{0,4}(\d[\d,'’_\s]*(\.\d*)?|\d{1,3}(\.\d{3})+(,\d+)?|\.\d+)([eEdD][-+−]?\d+)?"
    r"(?!st$|nd$|rd$|th$)\W{0,2}[^\W\d]{0,3}|\W?\d+\.\d+ ?[^\d\s]+"
    r"|[-+]?(?i:inf|infinity)|#.*[!?]"
)
# A number with a unit or a bound. A few of these are categories, such as "36 months".
_MEASURE = re.compile(r"([^\W\d]{1,3}\W{1,2}|[<>]=? ?)\d+[.,]\d+|[<>]=? ?\d+|\d+ [^\W\d]{1,8}")


def value_key(text: str) -> str:
    """Return one spelling for values that differ in case or spaces, or as 1 and 1.0 do."""
    if NUMBER.fullmatch(text := text.strip()):
        return str(Decimal(text).normalize() + 0)  # adding zero turns -0 into 0
    return unicodedata.normalize("NFC", text.casefold().replace("\xa0", " "))


def category_key(cell: str) -> str:
    """Return a cell's `value_key`, and "" for every kind of gap."""
    return "" if (key := value_key(cell)) in GAPS else key


def is_word(cell: str) -> bool:
    """Say whether a cell is neither a gap nor any attempt at a number."""
    return not (
        NUMBER.fullmatch(cell := cell.strip())
        or cell.casefold() in NUMBER_GAPS
        or (len(cell) < 40 and _MISSPELLED_NUMBER.fullmatch(cell))
    )


def holds_numbers(cells: Sequence[str]) -> bool:
    """Say whether at least half of the filled cells are meant as numbers."""
    half = (len(cells) + 1) // 2
    if len(list(islice(filter(NUMBER.fullmatch, cells), half))) == half:  # the quick, usual case
        return True
    filled = [cell for cell in cells if cell.strip().casefold() not in NUMBER_GAPS]
    return 2 * sum(map(is_word, filled)) <= len(filled)


def holds_measures(cells: Sequence[str]) -> bool:
    """Say whether at least half of the cells are numbers with a unit, such as USD 7.76."""
    return 2 * len(list(filter(_MEASURE.fullmatch, cells))) >= len(cells)


def listing(items: Iterable[str]) -> str:
    """Quote the first few items for a message."""
    shown = [repr(item[:60]) for item in items]
    return ", ".join(shown[:6]) + (f" and {len(shown) - 6:,} more" if len(shown) > 6 else "")


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, in the plural if need be."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
