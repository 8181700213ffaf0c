"""How kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import event
from numba.extending import overload

# Kernels allocate nothing, so reference counting (_nrt) would only slow their inner loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}

_SOURCE_DIGEST = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


class _CompileNotice(event.Listener):
    """Explains the wait of a first run."""

    shown = False

    def on_start(self, start: Any) -> None:
        function = start.data["dispatcher"].py_func
        if not self.shown and function.__module__.startswith(__package__):
            self.shown = True
            print("torchperc: compiling kernels, which later runs will reuse", file=sys.stderr)

    def on_end(self, end: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    # numba watches only the function's own file. With this name, editing any helper recompiles.
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable cache folder
        return njit(**_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function into each of its callers."""
    return njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )


def pasted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function only as part of its one caller, so that its callees are optimised once."""
    return njit(inline="always", **_OPTIONS)(function)


def by_layout(dense: Callable[..., Any], sparse: Callable[..., Any]) -> Callable[..., Any]:
    """Join two inlined functions into one that chooses, as it compiles, by its first argument."""

    def either(x: Any, *args: Any) -> Any:
        raise TypeError("only kernels can call this")

    @overload(either, jit_options={"forceinline": True, **_OPTIONS}, strict=False)
    def choose(x: Any, *args: Any) -> Any:
        if isinstance(x, types.Array):
            return lambda x, *args: dense(x, *args)
        return lambda x, *args: sparse(x, *args)

    return either
