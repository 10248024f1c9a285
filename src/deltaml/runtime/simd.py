"""Single-precision vectors for compiled loops, as wide as the processor's registers.

numba vectorises neither an exponential nor a short loop, and cannot keep a tile of sums in registers. With this type
a loop says what it means. Vectors take `+`, `-` and `*` with each other and with numbers. Places count the items of a
C-contiguous array from its start, and are not checked.

numba's cache does not see edits to this file: after one, delete the package's `__pycache__` folders.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8

intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic  # callers do not pass the typing context
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _Vector(types.Type):
    pass


_VECTOR = _Vector("Vector")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _VECTOR:
        return value
    first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _binary(emit: Callable[..., Any]) -> Any:
    def typed(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *(_widened(context, builder, *pair) for pair in zip(values, (a, b), strict=True)))

        return _VECTOR(a, b), generate

    return intrinsic(typed)


def _register(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",)))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if _VECTOR in (a, b) else None)


_register(operator.add, "fadd")
_register(operator.sub, "fsub")
_register(operator.mul, "fmul")

maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
_exponent = _binary(
    lambda builder, a, _: builder.bitcast(builder.shl(builder.bitcast(a, _INTEGERS), _INTEGERS([23] * LANES)), _FLOATS)
)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _FLOATS.as_pointer())


def _suits(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    """`LANES` items of an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (_VECTOR(array, types.intp), generate) if _suits(array) else None


@intrinsic
def spread_item(_: Any, array: Any, place: Any) -> Any:
    """One item of an array, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, values), ir.FloatType().as_pointer())
        return _widened(context, builder, builder.load(pointer), types.float32)

    return (_VECTOR(array, types.intp), generate) if _suits(array) else None


@intrinsic
def store(_: Any, array: Any, place: Any, vector: Any) -> Any:
    """Write a vector into an array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, types.intp, _VECTOR), generate) if _suits(array) else None


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), values)

    return _VECTOR(_VECTOR), generate


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [ir.FloatType()(0), *values], fastmath=("reassoc",))

    return types.float32(_VECTOR), generate


@njit(forceinline=True)
def exp(x: Any) -> Any:
    """eˣ for x ≤ 0, within 2 parts in 10⁷. It stays above e⁻⁴⁰, so that products never turn subnormal and slow."""
    power, rest = _reduced(x)
    return power * rest + power


@njit(forceinline=True)
def expm1(x: Any) -> Any:
    """eˣ − 1 for x ≤ 0, as precise."""
    power, rest = _reduced(x)
    return power * rest + (power - 1.0)


@njit(forceinline=True)
def _reduced(x: Any) -> Any:
    """2ⁿ and eʳ − 1, where x = n ln 2 + r."""
    x = maximum(x, -40.0)
    magic = 1.5 * 2**23 + 127  # adding it rounds to a whole number, and leaves a biased exponent in the low bits
    biased = x * 1.4426950408889634 + magic
    whole = biased - magic
    r = x - whole * 0.693359375 + whole * 2.1219444005469057e-4
    series = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return _exponent(biased, biased), r * (1.0 + r * (0.5 + r * (1 / 6 + r * series)))


@njit(forceinline=True)
def add_to(array: Any, place: int, vector: Any) -> None:
    """Add a vector to `LANES` items of an array."""
    store(array, place, load(array, place) + vector)
