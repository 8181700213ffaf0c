"""The tensors in which the training kernel keeps its runs.

- `planes` is (runs, PLANES, height, width + TAIL), where height and width are the outputs and
  features rounded up to powers of two. The bias is in column `width`, and all padding is zero.
- `lag` is (runs, height, width + TAIL) in float64, as in `kernels.state`.
- `counters` is (runs, len(COUNTERS)) in int64.
- `trail` is (runs, epochs, height, width + TAIL): the weights after each epoch of a round. `tally`
  is (runs, epochs, 2), with the mistakes in all and in that epoch.
"""

WEIGHT, EXPONENT, START, ANCHOR = range(PLANES := 4)
TAIL = 16  # keeps rows aligned for vector loads

# A round is the epochs from `first` up to `until`. `clock` is the examples averaged before epoch 0.
COUNTERS = (
    "epochs",
    "position",
    "mistakes",
    "epoch_mistakes",
    "repeated",
    "overflowed",
    "until",
    "first",
    "clock",
)

MAX_TILE = 2**15  # weights that one program holds: half a multiprocessor's registers in float32


def tile(outputs: int, features: int) -> tuple[int, int]:
    """Return the height and width of a program's weights."""
    return 1 << (outputs - 1).bit_length(), max(1 << (features - 1).bit_length(), TAIL)


def launch_options(height: int, width: int) -> dict[str, int]:
    # One warp needs no barriers, so it takes all that its registers can hold.
    warps = min(max(height * width // 512, 1), 16)
    # With fused multiply-add, a warp's threads could round one sum differently and branch apart.
    return {"num_warps": warps, "enable_fp_fusion": False}
