"""The fused backend on a GPU, around the Triton kernels."""
