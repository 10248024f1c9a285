"""Vector instructions on one run of points. numba's own vectoriser gives up on a stencil with this many loads.

Arrays are flat, contiguous and of one floating type. Nothing checks their bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np.unsafe import ndarray

from deltaml.realspace.grid import REACH, RUN

intrinsic: Any = extending.intrinsic  # numba's stubs count the typing context among a call's arguments
to_fixed_tuple: Any = ndarray.to_fixed_tuple

_FUSED = ("contract",)


class _Emitter:
    """The arguments of an intrinsic whose first is an array, and instructions on runs of its type."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder, self.item = builder, context.get_value_type(signature.args[0].dtype)
        self.run = ir.VectorType(self.item, RUN)
        self.arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def at(self, array: Any, place: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(array, [place]), self.run.as_pointer())

    def load(self, array: Any, place: Any) -> Any:
        return self.builder.load(self.at(array, place), align=4)

    def store(self, array: Any, place: Any, run: Any) -> None:
        self.builder.store(run, self.at(array, place), align=4)

    def repeated(self, item: Any) -> Any:
        first = self.builder.insert_element(self.run(None), item, ir.IntType(32)(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), RUN)(None))

    def add(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b, flags=_FUSED)

    def times(self, a: Any, b: Any) -> Any:
        return self.builder.fmul(a, b, flags=_FUSED)


@intrinsic
def stencil(_: Any, out: Any, source: Any, place: Any, strides: Any, diagonal: Any, run: Any, factors: Any) -> Any:
    """out = f₁ · (diagonal − f₀) · source + f₂ · out + Σ f₂₊ₛ · (the six neighbours s steps away), at `place`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit = _Emitter(context, builder, signature, values)
        out, source, place, strides, diagonal, run, factors = emit.arguments
        shift, scale, keep, *weights = map(emit.repeated, cgutils.unpack_tuple(builder, factors))
        own = emit.times(scale, builder.fsub(emit.load(diagonal, run), shift))
        total = emit.add(emit.times(own, emit.load(source, place)), emit.times(keep, emit.load(out, place)))
        for step in range(REACH):
            pairs = []
            for stride in (*cgutils.unpack_tuple(builder, strides), place.type(1)):
                away = builder.mul(stride, place.type(step + 1))
                ahead, behind = (emit.load(source, move(place, away)) for move in (builder.add, builder.sub))
                pairs.append(emit.add(ahead, behind))
            total = emit.add(total, emit.times(weights[step], emit.add(emit.add(*pairs[:2]), pairs[2])))
        emit.store(out, place, total)

    return types.void(out, source, types.intp, strides, diagonal, types.intp, factors), generate


@intrinsic
def dot(_: Any, a: Any, start: Any, b: Any, place: Any) -> Any:
    """The product of the runs of `a` at `start` and of `b` at `place`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit = _Emitter(context, builder, signature, values)
        products = emit.times(emit.load(*emit.arguments[:2]), emit.load(*emit.arguments[2:]))
        name = f"llvm.vector.reduce.fadd.v{RUN}f{a.dtype.bitwidth}"
        total = cgutils.get_or_insert_function(builder.module, ir.FunctionType(emit.item, [emit.item, emit.run]), name)
        return builder.call(total, [emit.item(0), products], fastmath=("reassoc",))

    return a.dtype(a, types.intp, b, types.intp), generate


@intrinsic
def add_multiple(_: Any, out: Any, place: Any, factor: Any, source: Any, start: Any) -> Any:
    """Add `factor` times the run of `source` at `start` to that of `out` at `place`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit = _Emitter(context, builder, signature, values)
        out, place, factor, source, start = emit.arguments
        added = emit.times(emit.repeated(factor), emit.load(source, start))
        emit.store(out, place, emit.add(emit.load(out, place), added))

    return types.void(out, types.intp, out.dtype, source, types.intp), generate


@intrinsic
def copy(_: Any, out: Any, place: Any, source: Any, start: Any) -> Any:
    """Put the run of `source` at `start` into `out` at `place`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit = _Emitter(context, builder, signature, values)
        out, place, source, start = emit.arguments
        emit.store(out, place, emit.load(source, start))

    return types.void(out, types.intp, source, types.intp), generate
