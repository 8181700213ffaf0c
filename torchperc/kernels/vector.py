"""A 64-byte vector type for kernels.

LLVM splits it to fit whatever registers the CPU has. Offsets count elements from the start of a
C-contiguous array of any shape.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

VECTOR_BYTES = 64
STACK_VECTORS = 8
_INT32 = ir.IntType(32)

Signature = tuple[Any, Callable[..., Any]]


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return zeros that start on a vector boundary."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + VECTOR_BYTES, np.uint8)
    start = -memory.__array_interface__["data"][0] % VECTOR_BYTES
    return memory[start : start + size].view(dtype).reshape(shape)


class Vector(types.Type):
    """The numba type of 16 float32 or 8 float64 values."""

    def __init__(self, element: Any) -> None:
        self.element = element
        self.lanes = VECTOR_BYTES * 8 // element.bitwidth
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}f{vector.element.bitwidth}"


def _address(context: Any, builder: Any, signature: Any, args: Any, target: Any) -> Any:
    """Point at element `args[1]` of array `args[0]`, as if it were a `target`."""
    data = args[0]
    if isinstance(signature.args[0], types.Array):
        data = context.make_array(signature.args[0])(context, builder, data).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


def _indices(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT32, len(values)), list(values))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, count)(None), value, _INT32(0))
    return builder.shuffle_vector(one, one, _indices([0] * count))


@intrinsic
def lanes(_: Any, array: Any) -> Signature:
    """The number of the array's elements in one vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.intp, Vector(array.dtype).lanes)

    return types.intp(array), emit


@intrinsic
def stack_buffer(_: Any, array: Any) -> Signature:
    """A pointer to room for STACK_VECTORS vectors on the stack.

    If every offset into it is a constant, LLVM keeps its contents in registers.
    """
    pointer = types.CPointer(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = ir.ArrayType(context.get_value_type(Vector(array.dtype)), STACK_VECTORS)
        room = cgutils.alloca_once(builder, vectors)
        return builder.bitcast(room, context.get_value_type(pointer))

    return pointer(array), emit


@intrinsic
def splat(_: Any, array: Any, value: Any) -> Signature:
    """A vector of the array's element type with `value` in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _repeat(builder, context.cast(builder, args[1], value, array.dtype), vector.lanes)

    return vector(array, value), emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Signature:
    """The vector at `offset`."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, context.get_value_type(vector))
        return builder.load(address, align=1)

    return vector(array, offset), emit


@intrinsic
def load_first(_: Any, array: Any, offset: Any, count: Any) -> Signature:
    """`count` elements from `offset`, then zeros. Nothing past them is read."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(vector)
        limit = _repeat(builder, context.cast(builder, args[2], count, types.int32), vector.lanes)
        mask = builder.icmp_signed("<", _indices(range(vector.lanes)), limit)
        address = _address(context, builder, signature, args, kind)
        name = f"llvm.masked.load.{_suffix(vector)}.p0"
        return _call(builder, name, kind, address, _INT32(1), mask, kind(None))

    return vector(array, offset, count), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Signature:
    """Write the vector at `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, args[2].type), align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def add_difference(_: Any, sums: Any, offset: Any, factor: Any, new: Any, old: Any) -> Signature:
    """Add factor·(new − old) to the float64 `sums` at `offset`, in float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), new.lanes)
        after, before = (v if v.type == wide else builder.fpext(v, wide) for v in args[3:])
        address = _address(context, builder, signature, args, wide)
        terms = _repeat(builder, args[2], new.lanes), builder.fsub(after, before)
        name = f"llvm.fmuladd.v{new.lanes}f64"
        value = _call(builder, name, wide, *terms, builder.load(address, align=1))
        builder.store(value, address, align=1)

    return types.void(sums, offset, types.float64, new, old), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Signature:
    """Start moving the element at `offset` into the cache. This is a hint, not a read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        for_reading, all_levels, as_data = _INT32(0), _INT32(3), _INT32(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, all_levels, as_data)

    return types.void(array, offset), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Signature:
    """a·b + c in each lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.{_suffix(a)}", args[0].type, *args)

    return a(a, b, c), emit


@intrinsic
def add(_: Any, a: Any, b: Any) -> Signature:
    """a + b in each lane."""
    return a(a, b), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def unless_negative(_: Any, test: Any, values: Any) -> Signature:
    """`values` in the lanes where `test` is not negative, else 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = args[0].type(None)
        return builder.select(builder.fcmp_ordered("<", args[0], zero), zero, args[1])

    return values(test, values), emit


@intrinsic
def total(_: Any, vector: Any, low_half_only: Any) -> Signature:
    """The sum of the lanes, added in halves. Leaving out the high half saves the slowest step."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, half = args[0], vector.lanes // 2
        while half:
            low = builder.shuffle_vector(value, value, _indices(range(half)))
            high = builder.shuffle_vector(value, value, _indices(range(half, 2 * half)))
            value = builder.fadd(low, high)
            if half == vector.lanes // 2:
                value = builder.select(args[1], low, value)
            half //= 2
        return builder.extract_element(value, _INT32(0))

    return vector.element(vector, types.boolean), emit


@intrinsic
def four_totals(_: Any, vectors: Any) -> Signature:
    """The sum of the lanes of each of four vectors, in under half the steps of four `total`s."""
    vector = vectors.dtype
    result = types.UniTuple(vector.element, 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def halved(first: Any, second: Any, count: int, run: int) -> Any:
            """Add the halves of each of the first `count` runs of lanes in two vectors."""
            low = [start + k for start in range(0, count * run, run) for k in range(run // 2)]
            halves = (low, [index + run // 2 for index in low])
            return builder.fadd(
                *(builder.shuffle_vector(first, second, _indices(h)) for h in halves)
            )

        (a, b, c, d), run = cgutils.unpack_tuple(builder, args[0]), vector.lanes
        value = halved(halved(a, b, 2, run), halved(c, d, 2, run), 4, run // 2)
        run //= 4
        while run > 1:
            value, run = halved(value, value, 4, run), run // 2
        sums = [builder.extract_element(value, _INT32(k)) for k in range(4)]
        return context.make_tuple(builder, result, sums)

    return result(vectors), emit


@intrinsic
def choose(_: Any, test: Any, first: Any, second: Any) -> Signature:
    """`first if test else second`, which LLVM is told not to turn into a branch."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def float_from_bits(_: Any, bits: Any) -> Signature:
    """The float64 that has the bits of an int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), emit
