"""The kernels compile for an H100, from the very arguments that the backend launches them with."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import torchperc as tp
from tests.problems import classes, learner
from torchperc.comparison.together import job_of
from torchperc.kernels.order import IID, SHUFFLE
from torchperc.training.keeping import Average

triton = pytest.importorskip("triton")
from triton.backends.compiler import GPUTarget  # noqa: E402

from torchperc.kernels.gpu import order  # noqa: E402
from torchperc.training import gpu_runs  # noqa: E402


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """Turn each launch into a compilation for sm_90, and collect the results."""
    found = []
    h100 = SimpleNamespace(
        get_current_device=lambda: "sm_90",
        get_current_stream=lambda device: None,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", h100)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for kernel in (gpu_runs.train, order.draw_streams):

        def build(*args, warmup, run=kernel.run, **options):
            found.append(run(*args, warmup=True, **options))

        monkeypatch.setattr(kernel, "run", build)
    return found


def launch(name, features, outputs, dtype, *, one_vs_rest=False, weight=None, rows=3, **options):
    x, t = classes(rows, features, max(outputs, 2))
    t = t[:, None] == torch.arange(outputs) if one_vs_rest else t
    model, optimizer = learner(name, features, out_features=outputs, dtype=dtype)
    loader = tp.loader(x, t, order="ordered", weight=weight)
    job = job_of(model=model, loader=loader, optimizer=optimizer, epochs=1, **options)
    runs = gpu_runs.GpuRuns(job, 1, Average(job.parameters) if job.options.averaging else None)
    runs.load()
    runs.launch(torch.zeros(1, 1, rows, dtype=torch.int32), pause_when_clean=True)


MEAN_HINGE = tp.PerceptronLoss(reduction="mean", margin=1)
# Between them they take every branch that is settled at compile time.
CASES = {
    "all sizes 1": ("rosenblatt", 1, 1, {"rows": 1}),
    "argmax": ("winnow1", 19, 3, {"weight": [1, 2, 3], "mistakes_per_step": 2}),
    "argmax margin": ("balanced", 5, 3, {"criterion": MEAN_HINGE, "keep": "average"}),
    "one-vs-rest, many warps": ("margin", 300, 3, {"one_vs_rest": True}),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("case", CASES)
def test_the_training_kernel(compiled, case, dtype):
    *shape, options = CASES[case]
    launch(*shape, dtype, **options)
    (kernel,) = compiled
    ptx = kernel.asm["ptx"]
    assert kernel.asm["cubin"]
    assert ".target sm_90" in ptx
    assert not re.search(r"fma\.rn\.f32|div\.(full|approx)", ptx)
    assert not re.search(r"\.param \.f32", ptx)
    assert dtype == torch.float32 or "cvt.rn.f32.f64" not in ptx


@pytest.mark.parametrize(("kind", "rows"), [(SHUFFLE, 100), (SHUFFLE, 1), (IID, 100)])
def test_the_order_kernel(compiled, kind, rows):
    order.orders_for(kind, np.arange(128), np.zeros((128, 1), np.int64), rows, "cpu")
    (kernel,) = compiled
    assert kernel.asm["cubin"]
    # Only if each stream stays with one thread can it do without barriers.
    assert "convert_layout" not in kernel.asm["ttgir"]
