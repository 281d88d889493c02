"""The machine-level operations that kernels share."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


@numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def dot(one: Any, other: Any) -> float:
    """Of two float32 vectors, summed in whichever order is quickest."""
    total = numba.float32(0)
    for k in range(len(one)):
        total += one[k] * other[k]
    return total  # type: ignore[no-any-return]


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _add_scaled(lanes: int) -> Any:
    """total[to : to + lanes] += scale * flat[at : at + lanes], as one vector operation."""

    def typed(_: Any, total: Any, to: Any, flat: Any, at: Any, scale: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            vector = ir.VectorType(ir.FloatType(), lanes)
            into, source = (
                builder.bitcast(
                    _address(context, builder, signature.args[k], values[k], values[k + 1]),
                    vector.as_pointer(),
                )
                for k in (0, 2)
            )
            first = builder.insert_element(vector(None), values[4], ir.IntType(32)(0))
            factor = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))
            # Not fused: a fused multiply-add rounds the two sides of a tie differently.
            product = builder.fmul(builder.load(source, align=4, typ=vector), factor)
            builder.store(builder.fadd(builder.load(into, align=4, typ=vector), product), into, align=4)

        return numba.void(total, numba.intp, flat, numba.intp, numba.float32), emit

    return intrinsic(typed)


def _prefetch(_: Any, flat: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        address = builder.bitcast(_address(context, builder, signature.args[0], *values), pointer)
        builder.call(hint, [address, word(0), word(3), word(1)])

    return numba.void(flat, numba.intp), emit


def _load_word(_: Any, data: Any, at: Any) -> Any:
    """The eight bytes from data[at], wherever they lie."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args[0], *values)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1, typ=ir.IntType(64))

    return numba.int64(data, numba.intp), emit


def _store_word(_: Any, data: Any, at: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args[0], *values[:2])
        builder.store(values[2], builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.void(data, numba.intp, numba.int64), emit


add_4, add_8, add_16 = _add_scaled(4), _add_scaled(8), _add_scaled(16)
prefetch: Any = intrinsic(_prefetch)
load_word: Any = intrinsic(_load_word)
store_word: Any = intrinsic(_store_word)
