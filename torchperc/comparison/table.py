"""The summary of each configuration, as numbers, terminal text, HTML and CSV."""

import csv
import html
import io
import math
from typing import Any

from torchperc.comparison.sample import METRICS, Sample
from torchperc.reporting.bands import band

_ENDS = ("", "_low", "_high")
LEGEND = (
    "Medians, and below them the range of the middle 80% of runs. A deterministic order is one "
    'run, with no range. ">" marks runs still unconverged at the budget.'
)


def summary(sample: Sample) -> dict[str, Any]:
    """Return a row of the table. One run has no range."""
    runs = len(sample.histories)
    row = sample.settings() | {"runs": runs, "converged": sample.converged, "budget": sample.budget}
    for metric, values in sample.finals.items():
        for end, value in zip(_ENDS, band(values), strict=True):
            row[metric + end] = None if end and runs == 1 else float(value)
    return row


def as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_text(rows: list[dict[str, Any]]) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    header, *body = _worded(rows)
    table = Table(box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for title in header:
        table.add_column("\n".join(title.rsplit(" ", 1)), justify="right")
    table.columns[0].justify = "left"
    for cells in body:
        table.add_row(*cells)
    console = Console(
        file=(text := io.StringIO()),
        width=200,
        markup=False,
        color_system=None,
        force_jupyter=False,
    )
    console.print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def as_html(rows: list[dict[str, Any]]) -> str:
    def line(tag: str, cells: list[str]) -> str:
        escaped = (html.escape(cell).replace("\n", "<br>") for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in escaped) + "</tr>"

    header, *body = _worded(rows)
    lines = "".join(line("td", cells) for cells in body)
    return f"<table><thead>{line('th', header)}</thead><tbody>{lines}</tbody></table>"


def _worded(rows: list[dict[str, Any]]) -> list[list[str]]:
    """Return the header and the rows as text, with each range on a second line."""
    metrics = [metric for metric in METRICS if metric in rows[0]]
    names = {"rule": "rule", "batch_size": "batch", "sampling": "order"}
    if len({row["rule"] for row in rows}) == 1:
        del names["rule"]
    header = [", ".join(names.values()), *(METRICS[metric] for metric in metrics), "runs converged"]
    return [header] + [
        [
            ", ".join(str(row[key]) for key in names),
            *(_with_range(row, metric) for metric in metrics),
            f"{row['converged']}/{row['runs']}",
        ]
        for row in rows
    ]


def _with_range(row: dict[str, Any], metric: str) -> str:
    def worded(value: float) -> str:
        if metric.endswith("error"):
            return f"{value:.1%}"
        return f">{_short(row['budget'])}" if math.isinf(value) else _short(value)

    median, low, high = (row[metric + end] for end in _ENDS)
    if low is None or math.isinf(low):
        return worded(median)
    return f"{worded(median)}\n{worded(low).removesuffix('%')}–{worded(high)}"


def _short(value: float) -> str:
    """Three significant digits, as in 4.39k."""
    value = float(f"{value:.3g}")
    for suffix, unit in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if unit <= value < 1000 * unit:
            return f"{value / unit:g}{suffix}"
    return f"{value:g}"
