"""The interface through which `fit` reports, without knowing who listens."""

from torchperc.training.history import Curves


class Observer:
    """Listens to a run. Every method is optional."""

    def advanced(self, epochs: float, mistakes: int) -> None:
        """Take the progress so far. Called many times a second."""

    def recorded(self, points: Curves) -> None:
        """Take the newest points of the curves."""

    def close(self) -> None:
        """The run has ended, perhaps by an error or Ctrl-C."""
