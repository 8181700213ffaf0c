"""What `compare` returns."""

import html
import textwrap
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from torchperc.checks import require_choice
from torchperc.comparison import table
from torchperc.comparison.sample import TAGS, Sample
from torchperc.comparison.verdict import Verdict
from torchperc.training.history import recorded_epochs

_TEXT_WIDTH = 80


class Comparison:
    """The outcome of `compare`. Print it, or show it in a notebook, for the table and verdict.

    Attributes:
        runs: A dict for each configuration and seed.
        table: A dict for each configuration, with the median and range of each metric.
        verdict: What differs and what does not, in words.
        differences: The numbers behind the verdict.
        held_out: The indices of the rows that `holdout` took.
        log_dir: The folder of the TensorBoard runs, if there is one.

    Example:
        >>> import torchperc as tp
        >>> result = tp.compare([[0], [1]], [0, 1], orders="ordered", seeds=2)
        >>> [(run["seed"], run["converged"]) for run in result.runs]
        [(0, True), (1, True)]
        >>> result.table[0]["train_error"], result.table[0]["train_error_low"]
        (0.0, None)
    """

    def __init__(
        self, samples: list[Sample], *, seeds: int, level: float, held_out: list[int]
    ) -> None:
        self._samples = samples
        self._error = "test_error" if "test_error" in samples[0].finals else "train_error"
        self._verdict = Verdict(samples, self._error, level)
        # The curves end where the longest run does.
        longest = max(run.epochs for sample in samples for run in sample.histories)
        marks = recorded_epochs(samples[0].budget_epochs)
        self._epochs = marks[: marks.searchsorted(longest) + 1]

        self.runs = [sample.record(offset) for sample in samples for offset in range(seeds)]
        self.table = [table.summary(sample) for sample in samples]
        self.verdict = str(self._verdict)
        self.differences = self._verdict.differences
        self.held_out = held_out
        self.log_dir: Path | None = None

    def __repr__(self) -> str:
        prose = [table.LEGEND, "", *self.verdict.splitlines()]
        wrapped = (
            textwrap.fill(line, _TEXT_WIDTH, subsequent_indent="    " * line.startswith(" "))
            for line in prose
        )
        return "\n".join([table.as_text(self.table), "", *wrapped])

    def _repr_html_(self) -> str:
        parts = [table.as_html(self.table), f"<p><small>{html.escape(table.LEGEND)}</small></p>"]
        for heading, lines in self._verdict.sections():
            items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
            parts.append(f"<b>{html.escape(heading)}</b><ul>{items}</ul>")
        return "".join([*parts, f"<p>{html.escape(self._verdict.caveat())}</p>"])

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """Return `table` as CSV, and write it to `path` if one is given."""
        text = table.as_csv(self.table)
        if path is not None:
            Path(path).write_text(text, "utf-8")
        return text

    def plot(self, axes: Any = None, metric: str | None = None) -> Any:
        """Draw the median curves and their bands against examples seen, and return the axes.

        Args:
            axes: One matplotlib axes for each batch size; by default a new pyplot figure's.
            metric: "test_error", "train_error", "criterion" or "mistakes"; by default the first
                of these that was measured.
        """
        from torchperc.comparison.figure import plot_panels

        metric = metric or self._error
        require_choice(metric, "metric", tuple(m for m in TAGS if m in self._samples[0].finals))
        if axes is None:
            from matplotlib import pyplot

            axes = self._new_panels(pyplot.figure())
        plot_panels(axes, self._samples, self._epochs, metric)
        return axes

    def save_figure(self, path: str | PathLike[str], metric: str | None = None) -> None:
        """Write the figure of `plot` to a file, without opening a window."""
        from matplotlib.figure import Figure

        figure = Figure()
        self.plot(self._new_panels(figure), metric)
        figure.savefig(path)

    def _new_panels(self, figure: Any) -> np.ndarray:
        from torchperc.comparison.figure import new_panels

        return new_panels(figure, len({sample.cell.batch for sample in self._samples}))

    def log(self, log_dir: str | PathLike[str]) -> None:
        """Write the TensorBoard runs into a new subfolder, which becomes `log_dir`."""
        from torchperc.comparison.dashboard import write_dashboard  # slow to import

        self.log_dir = write_dashboard(log_dir, self._samples, self._epochs, self._verdict)
