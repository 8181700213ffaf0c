"""`fit`: joins a training run to the observers that report on it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from torchperc.reporting.progress import ProgressBar
from torchperc.training.checkpoint import Checkpoint
from torchperc.training.distributed.agreement import agree
from torchperc.training.distributed.checkpoint import SharedCheckpoint
from torchperc.training.distributed.group import GroupTeam, team_and_module
from torchperc.training.driver import Driver
from torchperc.training.history import History
from torchperc.training.job import Job
from torchperc.training.observer import Observer, checked_observers
from torchperc.training.options import Options

if TYPE_CHECKING:
    from torchperc.reporting.tensorboard import TensorBoardLog


def fit(
    model: nn.Module,
    loader: Iterable[Any],
    optimizer: Optimizer,
    *,
    epochs: int,
    criterion: Callable[..., Tensor] | None = None,
    validation: Any = None,
    keep: str = "last",
    stop: str | None = "converged",
    patience: int | None = None,
    mistakes_per_step: int | None = None,
    class_weight: Mapping[Any, float] | str | None = None,
    l1: float = 0.0,
    l2: float = 0.0,
    scheduler: LRScheduler | None = None,
    curves: bool = True,
    log_dir: str | PathLike[str] | None = None,
    checkpoint: str | PathLike[str] | None = None,
    backend: str = "auto",
    observers: Iterable[Observer] = (),
    distributed: bool | None = None,
) -> History:
    """Train a model in place, in compiled code where that gives the same steps.

    Ctrl-C raises KeyboardInterrupt, once the model has the latest weights and the log is closed.

    Args:
        model: Maps a batch of rows to (N,) or (N, C) scores.
        loader: Gives (x, t) batches, as `torchperc.loader` or any DataLoader does. An
            IterableDataset of (x, t) chunks is learned row by row, as stored.
        optimizer: A rule from `torchperc.optim`, or any torch optimizer.
        epochs: The most passes over the loader.
        criterion: The loss; `PerceptronLoss()` by default. A rule takes its margin and reduction.
        validation: An (x, t) pair or a loader, whose error rate is recorded.
        keep: The weights that the model is left with: "last"; "average", the mean after every
            example; "pocket", those with the fewest training errors at the end of an epoch; or
            "auto", the last if converged and else the average. The live weights stay with the
            optimizer, and the next call continues from them.
        stop: "converged" stops once every training row is right, "cycling" also when a state
            repeats under a fixed order, and None runs every epoch.
        patience: Stop once the validation error has not improved for this many epochs.
        mistakes_per_step: Step after this many mistakes, rather than after each batch.
        class_weight: A dict of factors for the labels' steps, or "balanced".
        l1, l2: Penalties l1·‖w‖₁ and l2·‖w‖²/2 for each row, or each batch under a mean.
        scheduler: Stepped after each epoch. ReduceLROnPlateau is given the error rate.
        curves: Whether to measure curves. Leaving them out saves a pass or so over the data.
        log_dir: A folder for the TensorBoard log. If it holds a run, a new subfolder is used.
        checkpoint: A file to save the run in, and to resume from if it exists. `epochs` is then
            the total, and raising it continues the run.
        backend: "loop" is the real loader and optimizer, "fused" the compiled kernel, and "auto"
            the kernel where it can run the job.
        observers: Listeners that may add curves; see `Observer`.
        distributed: Whether to train together with the other ranks of the process group. By
            default it does if there is a group. Only rank 0 then writes the log and checkpoint.

    Example:
        >>> import torchperc as tp
        >>> model = tp.Perceptron(2)
        >>> rows = tp.loader([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], order="ordered")
        >>> history = tp.fit(model, rows, tp.optim.Rosenblatt(model.parameters()), epochs=100)
        >>> history.status, history.epochs, history.mistakes, history.backend
        ('converged', 6, 11, 'fused')
    """
    team, model = team_and_module(model, distributed)
    with team.together():
        options = Options(
            epochs=epochs,
            criterion=criterion,
            validation=validation,
            keep=keep,
            stop=stop,
            patience=patience,
            mistakes_per_step=mistakes_per_step,
            class_weight=class_weight,
            l1=l1,
            l2=l2,
            scheduler=scheduler,
            curves=curves or log_dir is not None,
            backend=backend,
        )
        job = Job(model, loader, optimizer, options, team)
        listeners = checked_observers(observers)
    if isinstance(team, GroupTeam):
        agree(job, team, checkpointed=checkpoint is not None)
    with team.together():
        driver = Driver(job)
    saved = None if checkpoint is None else _open_checkpoint(checkpoint, job, driver.backend.name)
    folder = None
    with team.together():
        if team.rank == 0:
            listeners.append(ProgressBar(job.epochs))
            if log_dir is not None:
                log = _open_log(log_dir, job.settings(driver.backend.name), saved)
                listeners, folder = [*listeners, log], log.folder
    with ExitStack() as stack:
        for listener in listeners:
            stack.callback(listener.close)
        return replace(driver.run(listeners, saved), log_dir=folder)


def _open_checkpoint(path: str | PathLike[str], job: Job, backend: str) -> Checkpoint:
    if isinstance(job.team, GroupTeam):
        return SharedCheckpoint(Path(path).expanduser(), job, backend, job.team)
    return Checkpoint(Path(path).expanduser(), job, backend)


def _open_log(
    log_dir: str | PathLike[str], settings: dict[str, Any], saved: Checkpoint | None
) -> "TensorBoardLog":
    """Go on with the checkpoint's log if it is under `log_dir`, and else start a new one."""
    from torchperc.reporting.tensorboard import TensorBoardLog, claim_run_folder  # slow to import

    base, folder = Path(log_dir).expanduser(), saved and saved.log_folder
    if (
        saved
        and saved.state
        and folder
        and folder.is_dir()
        and base.resolve() in (folder, folder.parent)
    ):
        folder = base / folder.relative_to(base.resolve())
        return TensorBoardLog(folder, settings, resume_after=saved.state["progress"]["examples"])
    log = TensorBoardLog(claim_run_folder(base), settings)
    if saved:
        saved.log_folder = log.folder
    return log
