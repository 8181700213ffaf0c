"""Triton kernels: tensors in, tensors out. Importing a kernel imports Triton."""
