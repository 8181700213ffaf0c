"""The classic rules as torch optimizers. They take examples, not gradients.

Each step is z += lr·Σ (t − y)x over the (N, in) rows of a batch, and then w = link(z).

Example:
    >>> from torchperc import Perceptron, optim
    >>> model = Perceptron(2)
    >>> optim.Rosenblatt(model.parameters()).step(x=[[1, 0], [0, 2]], t=[0, 0])
    >>> model.weight.tolist()
    [[-1.0, -2.0]]
"""

from torchperc.optim.additive import LNu, Rosenblatt
from torchperc.optim.rule import Rule
from torchperc.optim.winnow import Winnow

__all__ = ["LNu", "Rosenblatt", "Rule", "Winnow"]
