"""The vector type, and the pieces of LLVM code that its operations share."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

#: Compiles a part of a kernel. It is cached with the kernels that call it.
inlined = njit(forceinline=True, error_model="numpy")
#: Defines an operation by a function from argument types to a signature and a code generator.
operation: Callable[[Callable[..., Any]], Any] = intrinsic(prefer_literal=True)


def has(feature: str) -> bool:
    """Whether kernels are compiled for a processor with this feature, as LLVM names it."""
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    with suppress(RuntimeError):  # LLVM cannot tell on this system.
        features = binding.get_host_cpu_features().flatten() if features is None else features
    return f"+{feature}" in (features or "").split(",")


#: The width that kernels are tuned for: that of AVX-512, or else that of AVX2.
REGISTER_BYTES = 64 if has("avx512bw") else 32


def specialised(*constants: int) -> Callable[[Any], Any]:
    """Compiles a kernel that closes over constants, into cache files named after them.

    Under one name, two processes that compile at once could file each other's variant.
    """

    def compile_variant(kernel: Any) -> Any:
        kernel.__qualname__ = "_".join(["kernel", *map(str, constants)])
        return njit(nogil=True, cache=True, error_model="numpy")(kernel)

    return compile_variant


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.real = isinstance(dtype, types.Float)
        #: The letter by which LLVM tells float, signed and unsigned operations apart.
        self.kind = "f" if self.real else "s" if dtype.signed else "u"
        super().__init__(f"{dtype}x{lanes}")

    @property
    def llvm(self) -> Any:
        element = ir.FloatType() if self.real else ir.IntType(self.dtype.bitwidth)
        return ir.VectorType(element, self.lanes)


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    """Call the LLVM intrinsic ``name`` for the vector type of the last argument."""
    vector = arguments[-1].type
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


def numbers(values: Iterable[int]) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


def pick(builder: Any, value: Any, lanes: Iterable[int]) -> Any:
    return builder.shuffle_vector(value, value.type(None), numbers(lanes))


def broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if given == vector:
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(vector.llvm(None), scalar, ir.IntType(32)(0))
    return pick(builder, first, [0] * vector.lanes)


def convert(builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    """To a dtype that is at least as wide."""
    if source.llvm == target.llvm:
        return value
    if target.real:
        return (builder.sitofp if source.kind == "s" else builder.uitofp)(value, target.llvm)
    return (builder.sext if source.kind == "s" else builder.zext)(value, target.llvm)
