"""The threshold unit."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from torchperc.arrays import as_rows, cast, linear
from torchperc.checks import (
    all_finite,
    assert_on_device,
    can_inspect,
    overflow_error,
    require_count,
    require_device,
    require_features,
    require_finite,
    require_same_device,
)


def finite_scores(x: Tensor, scores: Tensor) -> Tensor:
    """Return the scores, or raise an error that says why they are not finite."""
    if not can_inspect(scores):
        assert_on_device(scores.isfinite(), "the scores hold NaN or infinity")
    elif not all_finite(scores):
        require_finite(x, f"x (as {x.dtype})")
        raise overflow_error(scores.dtype)
    return scores


class Perceptron(nn.Module):
    """A layer of threshold units: score = w·x − θ, and y = 1 where score ≥ 0.

    Args:
        in_features: The length of a row.
        out_features: The number of units.
        bias: Whether there is a threshold. Without one, θ is 0.
        weight: The start value of every weight.
        threshold: The start value of θ. 1 gives the threshold-1 unit at zero.

    Attributes:
        weight: (out_features, in_features).
        bias: (out_features,), equal to −θ, or None.

    Example:
        >>> both = Perceptron(2, weight=1, threshold=2)
        >>> both.predict([[0, 1], [1, 1]])
        tensor([0, 1])
    """

    bias: nn.Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int = 1,
        *,
        bias: bool = True,
        weight: float = 0.0,
        threshold: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features = require_count(in_features, "in_features")
        self.out_features = require_count(out_features, "out_features")
        if not math.isfinite(weight) or not math.isfinite(threshold):
            raise ValueError(f"weight and threshold must be finite, not {weight} and {threshold}")
        if threshold and not bias:
            raise ValueError("a threshold needs bias=True, since the bias holds it")
        if dtype is not None and not dtype.is_floating_point:
            raise ValueError(f"dtype must be a floating-point type, not {dtype}")
        if device is not None and str(device) != "meta":
            require_device(device)

        def filled(value: float, *shape: int) -> nn.Parameter:
            return nn.Parameter(torch.full(shape, value, device=device, dtype=dtype))

        self.weight = filled(float(weight), self.out_features, self.in_features)
        self.register_parameter(
            "bias", filled(0.0 - float(threshold), self.out_features) if bias else None
        )

    @property
    def threshold(self) -> Tensor:
        """θ = −bias, of shape (out_features,)."""
        if self.bias is None:
            return self.weight.new_zeros(self.out_features)
        return 0 - self.bias.detach()

    def forward(self, x: Any) -> Tensor:
        """Return (N, out_features) scores for (N, in_features) rows, dense or sparse."""
        if not isinstance(x, Tensor):
            x = as_rows(x).to(self.weight.device)
        elif x.layout not in (torch.strided, torch.sparse_csr):
            x = as_rows(x)
        require_features(x, self.in_features)
        weight = self.weight
        require_same_device(weight, x, "the model", "x")
        return linear(cast(x, weight.dtype), weight, self.bias)

    @torch.no_grad()
    def predict(self, x: Any) -> Tensor:
        """Return (N,) labels: 0/1 from one unit, and the highest-scoring unit from several."""
        x = as_rows(x) if isinstance(x, Tensor) else as_rows(x).to(self.weight.device)
        scores = finite_scores(x, self(x))
        return (scores[..., 0] >= 0).long() if self.out_features == 1 else scores.argmax(-1)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, bias={self.bias is not None}"
