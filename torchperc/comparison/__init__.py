"""Compare orders, batch sizes and rules over many seeds."""

from torchperc.comparison.comparing import compare
from torchperc.comparison.result import Comparison

__all__ = ["Comparison", "compare"]
