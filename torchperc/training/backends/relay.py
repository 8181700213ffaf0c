"""What the backends that drive other backends share."""

from torch import Tensor

from torchperc.training.backends.base import Backend, Progress


class RelayBackend(Backend):
    """Hands parts of the run to other backends, and keeps the count. It notices no cycles."""

    _progress: Progress

    @staticmethod
    def _run(backend: Backend, until: int) -> None:
        """Take another backend to the end of an epoch, and bring the model up to date."""
        while not backend.advance(until, pause_when_clean=False):
            pass
        backend.publish()

    def progress(self) -> Progress:
        return self._progress

    def anchor(self) -> list[Tensor]:
        return []

    def reload(self, mistakes: int = 0) -> None:
        self._progress = self._progress.after(0, mistakes)
