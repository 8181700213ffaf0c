"""The classic rules as torch optimizers. They take examples, not gradients."""

from torchperc.optim.additive import LNu, Rosenblatt
from torchperc.optim.rule import Rule
from torchperc.optim.winnow import Winnow

__all__ = ["LNu", "Rosenblatt", "Rule", "Winnow"]
