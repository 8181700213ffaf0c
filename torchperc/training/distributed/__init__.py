"""Training across processes, on torch.distributed."""

from torchperc.training.distributed.launch import torchrun_group

__all__ = ["torchrun_group"]
