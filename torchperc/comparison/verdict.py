"""Paired differences between configurations, and what they say in words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from torchperc.comparison.intervals import fewest_values, median_interval
from torchperc.comparison.sample import METRICS, Sample
from torchperc.reporting.bands import band

_SPEED = "examples_to_converge"


@dataclass(frozen=True)
class Difference:
    """The median over seeds of one configuration's metric minus its baseline's.

    Attributes:
        low, high: The confidence interval: infinite with too few seeds, and equal to the median
            if both configurations are deterministic.
    """

    configuration: str
    baseline: str
    metric: str
    median: float
    low: float
    high: float

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0


class Verdict:
    """Tests each configuration against a baseline that is fixed before any result is seen."""

    def __init__(self, samples: list[Sample], error: str, level: float) -> None:
        self._error, self._level = error, level
        self._pairs = list(_pairs(samples))
        self._seeds = max(len(sample.histories) for sample in samples)
        # Bonferroni's split counts both metrics always: leaving one out would depend on the data.
        self._intervals = 2 * sum(not _exact(*pair) for _, *pair in self._pairs)
        self._risk = (1 - level) / max(self._intervals, 1)
        self.differences = [
            difference for _, *pair in self._pairs for difference in self._differences(*pair)
        ]

    def _differences(self, sample: Sample, baseline: Sample) -> Iterator[Difference]:
        for metric in (self._error, _SPEED)[: 2 if sample.converged or baseline.converged else 1]:
            # Capping an unconverged run at the budget can shrink a gap, but never reverse it.
            ours, theirs = (one.finals[metric].clip(max=one.budget) for one in (sample, baseline))
            median, low, high = map(float, band(ours - theirs))
            if not _exact(sample, baseline):
                sure = median_interval(ours - theirs, self._risk)
                # Any lone run differs from a median; it must also stand out from most of the runs.
                lone = sample.cell.deterministic or baseline.cell.deterministic
                low, high = (min(low, sure[0]), max(high, sure[1])) if lone else sure
            yield Difference(str(sample.cell), str(baseline.cell), metric, median, low, high)

    def sections(self) -> list[tuple[str, list[str]]]:
        """Return each baseline's heading, with a sentence for each difference from it."""
        return [
            (
                f"{factor} against {baseline.cell}:",
                [
                    f"{_name(sample, factor)}: {_in_words(difference, sample, baseline)}."
                    for _, sample, _ in pairs
                    for difference in self._differences(sample, baseline)
                ],
            )
            for (factor, baseline), pairs in groupby(self._pairs, lambda p: (p[0], p[2]))
        ]

    def caveat(self) -> str:
        """Return what the verdict does and does not promise."""
        if not self._pairs:
            return "There is only one configuration, so nothing to compare it with."
        if not self._intervals:
            return "Nothing here depends on the seed, so the differences hold for these rows alone."
        if self._seeds < (needed := fewest_values(self._risk)):
            return (
                f"Too few seeds: no difference that depends on the seed can be clear at "
                f"{self._level * 100:g}% confidence with fewer than {needed}."
            )
        lone = any(one.cell.deterministic for _, *pair in self._pairs for one in pair)
        return (
            f"Differences are medians over {self._seeds} paired seeds. Their intervals hold all "
            f"together with {self._level * 100:g}% confidence. They cover the luck of the order on "
            "these rows, not the luck of which rows were collected or held out."
        ) + lone * " A deterministic order may end on a lucky or unlucky epoch: see its curve."

    def __str__(self) -> str:
        blocks = ["\n  ".join([heading, *lines]) for heading, lines in self.sections()]
        return "\n".join([*blocks, self.caveat()])


def _pairs(samples: list[Sample]) -> Iterator[tuple[str, Sample, Sample]]:
    """Yield (factor, sample, baseline): each order, batch size and rule against the first."""
    rule_leaders = []
    for _, of_rule in groupby(samples, lambda sample: sample.cell.rule):
        leaders = []
        for _, (leader, *others) in groupby(of_rule, lambda sample: sample.cell.batch):
            leaders.append(leader)
            yield from (("Orders", other, leader) for other in others)
        rule_leaders.append(leaders[0])
        yield from (("Batch sizes", other, leaders[0]) for other in leaders[1:])
    yield from (("Rules", other, rule_leaders[0]) for other in rule_leaders[1:])


def _exact(sample: Sample, baseline: Sample) -> bool:
    return sample.cell.deterministic and baseline.cell.deterministic


def _name(sample: Sample, factor: str) -> str:
    cell = sample.cell
    by_batch = cell.sampling if cell.whole_batch else f"batch {cell.batch}"
    return {"Orders": cell.sampling, "Batch sizes": by_batch, "Rules": cell.rule}[factor]


def _in_words(difference: Difference, sample: Sample, baseline: Sample) -> str:
    speed, more = difference.metric == _SPEED, difference.median > 0
    name = METRICS[difference.metric]

    def amount(value: float) -> str:
        if speed or not value:
            return f"{value:+,.0f}" if value else "0"
        return f"{100 * value:+.1f}" if abs(value) >= 0.001 else f"{100 * value:+.1g}"

    size = amount(difference.median) + ("" if speed else " points")
    if difference.clear:
        word = ("slower" if more else "faster") if speed else "worse" if more else "better"
        claim = f"{word}, {name} {size}"
    else:
        claim = f"no clear difference in {name}"

    if _exact(sample, baseline):
        evidence = "one run each, with no spread"
    elif math.isinf(difference.low):
        evidence = f"median {size}, from too few seeds"
    else:
        evidence = f"{amount(difference.low)} to {amount(difference.high)}"
        evidence += "" if speed or difference.clear else " points"
    unconverged = sum(len(one.histories) - one.converged for one in (sample, baseline))
    if speed and unconverged:
        evidence += f"; {unconverged} unconverged counted at the budget"
    return f"{claim} ({evidence})"
