"""The settings that two runs must share to be one: across a checkpoint, or across ranks."""

from collections.abc import Collection, Mapping
from typing import Any

from torchperc.training.job import Job


def identity(job: Job, backend: str, ignoring: Collection[str] = ()) -> dict[str, Any]:
    """Return the settings as plain values. Checkpoints hold them, so names and forms must stay."""
    options, left_out = job.options, {"params", *ignoring}
    groups = [
        {name: repr(value) for name, value in group.items() if name not in left_out}
        for group in job.optimizer.param_groups
    ]
    return {name: one for name, one in job.settings(backend).items() if name not in ignoring} | {
        "parameter shapes": [list(param.shape) for param in job.parameters],
        "optimizer settings": groups,
        "criterion": getattr(job.criterion, "__name__", type(job.criterion).__name__),
        "scheduler": type(options.scheduler).__name__,
        "class_weight": repr(options.class_weight),
        "patience": options.patience,
        "curves": options.curves,
    }


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> str:
    """List the names in `first` that have another value in `second`."""
    return ", ".join(sorted(name for name in first if first[name] != second[name]))
