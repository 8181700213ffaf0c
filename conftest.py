from importlib.util import find_spec

# Collecting doctests imports every module, and Triton exists only for Linux.
if find_spec("triton") is None:
    collect_ignore_glob = ["torchperc/kernels/gpu/*", "torchperc/training/gpu*"]
