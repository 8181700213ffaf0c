"""The fused backend on the CPU, around the numba kernels."""
