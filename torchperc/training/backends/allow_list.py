"""What the fused backend may run: only set-ups that it would carry out exactly as torch does."""

import math
from collections.abc import Iterator
from importlib.util import find_spec

import torch
from torch import nn
from torch.nn.modules import module as torch_module
from torch.optim import optimizer as torch_optimizer

from torchperc.checks import is_autocasting
from torchperc.kernels.gpu.layout import MAX_TILE, tile
from torchperc.loss import PerceptronLoss
from torchperc.model import Perceptron
from torchperc.optim import LNu, Rosenblatt, Winnow
from torchperc.sparse import is_sparse
from torchperc.training.arguments import MODULE_HOOKS, is_altered
from torchperc.training.job import Job

STOCK_RULES = (Rosenblatt, LNu, Winnow)
_SGD_EXTRAS = ("momentum", "weight_decay", "maximize", "differentiable")
_TRITON_DEVICES = ("cuda",)
# From about here, a torch step's few dozen launches should cost less than its rows would in turn.
_LARGE_BATCH = 1024


def uses_triton(device: torch.device) -> bool:
    """Whether the fused backend on this device is the Triton one."""
    return device.type in _TRITON_DEVICES


def has_large_batches(job: Job) -> bool:
    """Whether a GPU takes this job's steps as matrix products, rather than in the kernel."""
    by_batch = job.options.mistakes_per_step is None
    return bool(job.order and by_batch and job.order.batch_size >= _LARGE_BATCH)


def has_scheduler(optimizer: torch.optim.Optimizer) -> bool:
    """Whether a learning-rate scheduler has wrapped `step`, to see that it is called."""
    return hasattr(optimizer.step, "_wrapped_by_lr_sched")


def has_altered_step(optimizer: torch.optim.Optimizer) -> bool:
    """Whether `step` has hooks, or has been replaced on this instance."""
    return bool(
        optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or torch_optimizer._global_optimizer_pre_hooks
        or torch_optimizer._global_optimizer_post_hooks
        or ("step" in vars(optimizer) and not has_scheduler(optimizer))
    )


def _learner_objections(job: Job) -> Iterator[str]:
    model, optimizer, criterion = job.model, job.optimizer, job.criterion
    if type(model) not in (Perceptron, nn.Linear):
        yield f"the model is a {type(model).__name__}, not a Perceptron or nn.Linear"
    if type(optimizer) not in (*STOCK_RULES, torch.optim.SGD):
        yield f"the optimizer is {type(optimizer).__name__}, not a built-in rule or plain SGD"
    if type(criterion) is not PerceptronLoss:
        yield "the criterion is not a PerceptronLoss"
    for extra in _SGD_EXTRAS:
        if any(group.get(extra) for group in optimizer.param_groups):
            yield f"the optimizer uses {extra}"

    if is_altered(model) or is_altered(criterion):
        yield "the model or criterion has hooks or a replaced forward"
    if any(getattr(torch_module, f"_global{hooks}") for hooks in MODULE_HOOKS):
        yield "global module hooks are registered"
    if any(
        type(param) is not nn.Parameter
        or param._backward_hooks
        or param._post_accumulate_grad_hooks
        for param in job.parameters
    ):
        yield "a parameter has hooks or is a tensor subclass"
    if has_altered_step(optimizer):
        yield "the optimizer has step hooks or a replaced step"


def is_memoryless(job: Job, *, known_fusable: bool = False) -> bool:
    """Whether the weights move only on mistakes, and in a way that their state alone decides."""
    if job.options.penalised or job.options.scheduler is not None:
        return False
    return known_fusable or next(_learner_objections(job), None) is None


def _triton_objections(job: Job) -> Iterator[str]:
    if any(one and one.rows and is_sparse(one.rows.x) for one in (job.training, job.validation)):
        yield "the Triton kernel takes dense rows, and these are sparse"
    if job.options.penalised:
        yield "the Triton kernel has no l1 or l2 penalty"
    if (size := math.prod(tile(*job.parameters[0].shape))) > MAX_TILE:
        yield (
            f"the Triton kernel holds {MAX_TILE:,} weights on chip, and the outputs and features, "
            f"each rounded up to a power of two, make {size:,}"
        )
    if find_spec("triton") is None:
        yield "on a GPU it needs Triton: pip install triton"


def _objections(job: Job) -> Iterator[str]:
    yield from _learner_objections(job)
    if job.device.type != "cpu" and not uses_triton(job.device):
        yield f"the model is on device {job.device}, not the CPU or a CUDA device"
    if job.dtype not in (torch.float32, torch.float64) or is_autocasting(job.device):
        yield f"it computes in float32 or float64 without autocast, and the model is {job.dtype}"
    if any(param.dtype != job.dtype for param in job.parameters):
        yield "the weight and bias differ in type"
    if len({(g.get("alpha"), g.get("variant")) for g in job.optimizer.param_groups}) > 1:
        yield "the parameter groups differ in alpha or variant"
    if job.training.rows is None or job.order is None:
        yield (
            "the loader is neither a torchperc.loader nor a DataLoader over a TensorDataset(x, t) "
            "with the default collate_fn and a sequential or random sampler"
        )
    if job.validation and job.validation.rows is None:
        yield "the validation rows are not tensors in memory"
    if uses_triton(job.device) and not has_large_batches(job):
        yield from _triton_objections(job)


def objection_to_fusing(job: Job) -> str | None:
    """Return the first reason why the job cannot be fused, if there is one."""
    return next(_objections(job), None)
