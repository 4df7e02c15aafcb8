"""A numba type for a vector of floats that lives in the processor's registers.

Numba vectorises simple loops by itself, but it will not hold a block of sums in registers, and a
fast matrix product needs that. The vectors are LLVM's own, so they compile for any processor.
"""

import operator
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Pointer = Any
Lanes = Any

FEATURES = llvmlite.binding.get_host_cpu_features()
LANES = 32 if FEATURES.get("avx512f") else 16
"""Floats in one vector: two registers' worth on x86, four on Arm."""

# Everything in "fast maths" except the assumption that no value is NaN or infinite.
kernel = numba.njit(
    cache=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp", "nsz"}
)

FLOATS, INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_POINTER = types.CPointer(types.float32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOATS)


def constant(vector_type: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(vector_type, [value] * LANES)


def pick(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    """Some lanes of two vectors laid end to end."""
    places = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, places)


def _as_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    """Lanes as they are, or a number repeated in every lane."""
    if numba_type == _LANES:
        return value
    number = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(constant(FLOATS, 0.0), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, constant(INTEGERS, 0))


def lanewise(emit: Any, result: Any = _LANES) -> Any:
    """Make numba code from ``emit(builder, *vectors)``. Numbers are accepted for vectors."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return lambda *arguments: (result(*arguments), generate)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The address of a float32 array's first element. The caller keeps the array alive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return (_POINTER(array), generate) if array.dtype == types.float32 else None


@intrinsic
def shift(_: Any, address: Any, offset: Any) -> Any:
    """The address ``offset`` floats further on."""
    return _POINTER(address, types.intp), lambda c, builder, s, v: builder.gep(v[0], [v[1]])


def _vector_at(builder: Any, values: Any) -> Any:
    return builder.bitcast(builder.gep(values[0], [values[1]]), FLOATS.as_pointer())


@intrinsic
def load(_: Any, address: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_vector_at(builder, values), align=4, typ=FLOATS)

    return _LANES(address, types.intp), generate


@intrinsic
def store(_: Any, address: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _vector_at(builder, values), align=4)

    return types.none(address, types.intp, lanes), generate


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """``number`` in every lane."""
    return lanewise(lambda builder, lanes: lanes)(number)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), FLOATS])
        add = get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add, [ir.FloatType()(-0.0), vector], fastmath=("reassoc",))

    return lanewise(emit, types.float32)(lanes)


@intrinsic
def unzip(_: Any, first: Any, second: Any) -> Any:
    """The even and the odd lanes of two vectors laid end to end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [
            pick(builder, values[0], values[1], range(start, 2 * LANES, 2)) for start in (0, 1)
        ]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_LANES, 2)(first, second), generate


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if left < right else otherwise``."""

    def emit(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return lanewise(emit)(left, right, then, otherwise)


def _from_llvm(function: str) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        kind, name = ir.FunctionType(FLOATS, [FLOATS]), f"llvm.{function}.v{LANES}f32"
        return builder.call(get_or_insert_function(builder.module, kind, name), [vector])

    return lanewise(emit)


@intrinsic
def nearest_whole(_: Any, lanes: Any) -> Any:
    return _from_llvm("rint")(lanes)


@intrinsic
def square_root(_: Any, lanes: Any) -> Any:
    return _from_llvm("sqrt")(lanes)


@intrinsic
def power_of_two(_: Any, exponents: Any) -> Any:
    """2 to the power of whole numbers from -126 to 127, built from the bits of a float."""

    def emit(builder: Any, vector: Any) -> Any:
        biased = builder.fadd(vector, constant(FLOATS, 2.0**23 + 127))
        bits = builder.shl(builder.bitcast(biased, INTEGERS), constant(INTEGERS, 23))
        return builder.bitcast(bits, FLOATS)

    return lanewise(emit)(exponents)


def _define(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(builder: Any, left: Any, right: Any) -> Any:
            return getattr(builder, instruction)(left, right, flags=("contract",))

        return lanewise(emit)(left, right)

    def select(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if _LANES in (left, right) else None

    for symbol in operators:
        overload(symbol)(select)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
