"""A comparison as TensorBoard runs: one for each configuration, and one for the verdict."""

import itertools
import math
import re
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path

import numpy as np
from torch.utils.tensorboard import summary

from torchperc.comparison.sample import METRICS, TAGS, Sample
from torchperc.comparison.verdict import Verdict
from torchperc.reporting.bands import band
from torchperc.reporting.events import EventFile, event
from torchperc.reporting.tensorboard import TensorBoardLog, claim_run_folder


def write_dashboard(
    log_dir: str | PathLike[str], samples: list[Sample], epochs: np.ndarray, verdict: Verdict
) -> Path:
    """Write into the first free subfolder comparison-1, comparison-2, ..., and return it."""
    for number in itertools.count(1):
        folder = Path(log_dir).expanduser() / f"comparison-{number}"
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    for sample in samples:
        _write_sample(folder, sample, epochs)

    charts = {
        METRICS[metric]: ["Margin", _band_tags(tag)]
        for metric, tag in reversed(TAGS.items())  # the last is shown first
        if metric in samples[0].finals
    }
    layout = summary.custom_scalars({"Median and middle 80% of runs": charts})
    text = summary.text("verdict", _markdown(verdict))
    EventFile(folder / "verdict").write([event(summary=layout), event(summary=text)])
    return folder


def _band_tags(tag: str) -> list[str]:
    # A margin chart finds its value by regular expression, so no tag may contain another.
    # TensorBoard lists tags alphabetically, so those added here sort after the curves.
    return [tag, *(f"within_80/{tag.replace('/', '_')}_{end}" for end in ("low", "high"))]


def _write_sample(folder: Path, sample: Sample, epochs: np.ndarray) -> None:
    cell, examples = sample.cell, epochs * sample.epoch_rows
    points = {"examples": examples}
    for tag in sample.histories[0].curves:
        if "/" in tag:
            tags = _band_tags(tag) if tag in TAGS.values() else [tag]
            points |= zip(tags, band(sample.curves(tag, epochs)), strict=False)

    outcome = {
        "examples": examples[-1:],
        "when_converged/share": np.array([sample.converged / len(sample.histories)]),
    }
    if math.isfinite(needed := np.median(sample.finals["examples_to_converge"])):
        outcome["when_converged/examples"] = np.array([needed])
    settings = {
        "rule": cell.rule,
        "order": cell.sampling,
        "batch_size": sample.epoch_rows if cell.whole_batch else cell.recipe.batch_size,
        "runs": len(sample.histories),
    }
    with closing(
        TensorBoardLog(claim_run_folder(folder / re.sub(r"[^\w.=-]+", "_", str(cell))), settings)
    ) as log:
        log.recorded(points, None)
        log.recorded(outcome, None)


def _markdown(verdict: Verdict) -> str:
    blocks = [
        f"**{heading}**\n\n" + "\n".join(f"- {line}" for line in lines)
        for heading, lines in verdict.sections()
    ]
    return "\n\n".join([*blocks, verdict.caveat()])
