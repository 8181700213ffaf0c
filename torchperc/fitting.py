"""`fit`: joins a training run to the observers that report on it."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from torchperc.reporting.progress import ProgressBar
from torchperc.training.driver import Driver
from torchperc.training.history import History
from torchperc.training.job import Job
from torchperc.training.observer import Observer


def fit(
    model: nn.Module,
    loader: Iterable[Any],
    optimizer: Optimizer,
    *,
    epochs: int,
    criterion: Callable[[Tensor, Tensor], Tensor] | None = None,
    validation: Any = None,
    stop: str | None = "converged",
    mistakes_per_step: int | None = None,
    log_dir: str | PathLike[str] | None = None,
    backend: str = "auto",
    observers: Iterable[Observer] = (),
) -> History:
    """Train a model in place, in compiled code where that gives the same steps.

    Ctrl-C raises KeyboardInterrupt, once the model has the latest weights and the log is closed.

    Args:
        model: Maps a batch of rows to (N,) or (N, C) scores.
        loader: Gives (x, t) batches, as `torchperc.loader` or any DataLoader does.
        optimizer: A rule from `torchperc.optim`, or any torch optimizer.
        epochs: The most passes over the loader.
        criterion: The loss; `PerceptronLoss()` by default. A rule takes its margin and reduction.
        validation: An (x, t) pair or a loader, whose error rate is recorded.
        stop: "converged" stops once every training row is right, "cycling" also when a state
            repeats under a fixed order, and None runs every epoch.
        mistakes_per_step: Step after this many mistakes, rather than after each batch.
        log_dir: A folder for the TensorBoard log. If it holds a run, a new subfolder is used.
        backend: "loop" is the real loader and optimizer, "fused" the compiled kernel, and "auto"
            the kernel where it can run the job.
        observers: Listeners that may add curves; see `Observer`.

    Example:
        >>> import torchperc as tp
        >>> model = tp.Perceptron(2)
        >>> rows = tp.loader([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1], order="ordered")
        >>> history = tp.fit(model, rows, tp.optim.Rosenblatt(model.parameters()), epochs=100)
        >>> history.status, history.epochs, history.mistakes, history.backend
        ('converged', 6, 11, 'fused')
    """
    job = Job(
        model,
        loader,
        optimizer,
        epochs=epochs,
        criterion=criterion,
        validation=validation,
        stop=stop,
        mistakes_per_step=mistakes_per_step,
    )
    driver = Driver(job, backend)
    listeners, folder = [*observers, ProgressBar(job.epochs)], None
    if log_dir is not None:
        from torchperc.reporting.tensorboard import TensorBoardLog  # slow to import

        log = TensorBoardLog(log_dir, job.settings(driver.backend.name))
        listeners, folder = [*listeners, log], log.folder
    with ExitStack() as stack:
        for listener in listeners:
            stack.callback(listener.close)
        return replace(driver.run(listeners), log_dir=folder)
