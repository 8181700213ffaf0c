"""How kernels are compiled and cached."""

import gc
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import event
from numba.extending import overload

# Kernels allocate nothing, so reference counting (_nrt) would only slow their inner loops.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

_SOURCE_DIGEST = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


class _CompileNotice(event.Listener):
    """Explains the wait of a first run, and shortens it by pausing the garbage collector."""

    shown = False
    caching = True
    paused_for = None

    def on_start(self, start: Any) -> None:
        dispatcher = start.data["dispatcher"]
        if not dispatcher.py_func.__module__.startswith(__package__):
            return
        if not self.shown:
            self.shown = True
            reuse = "which later runs will reuse"
            if not self.caching:
                reuse = "as every run must until NUMBA_CACHE_DIR names a writable folder"
            print(f"torchperc: compiling kernels, {reuse}", file=sys.stderr)
        if gc.isenabled():
            self.paused_for = dispatcher
            gc.disable()

    def on_end(self, end: Any) -> None:
        if end.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _CompileNotice())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    # numba watches only the function's own file. With this name, editing any helper recompiles.
    function.__qualname__ += f"_{_SOURCE_DIGEST:08x}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable cache folder
        _CompileNotice.caching = False
        return njit(**_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small function into each of its callers."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def pasted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function only as part of its one caller, so that its callees are optimised once."""
    return njit(inline="always", **_OPTIONS)(function)


def by_layout(dense: Any, sparse: Any, *, inline: bool = True) -> Callable[..., Any]:
    """Join two functions into one that chooses, as it compiles, by its first argument."""

    def either(x: Any, *args: Any) -> Any:
        raise TypeError("only kernels can call this")

    @overload(either, jit_options={"forceinline": inline, **_OPTIONS}, strict=False)
    def choose(x: Any, *args: Any) -> Any:
        return (dense if isinstance(x, types.Array) else sparse).py_func

    return either
