"""Vectors of numbers for numba kernels, where LLVM would not vectorise a plain loop well.

A vector has a dtype and a fixed number of lanes. LLVM splits it over the registers that the
processor has, so a kernel is the same on AVX-512, AVX2 and ARM. Operators work lane by lane, wrap
around like NumPy's, and take a scalar on the right. Only the products in ``x86`` are not portable.
"""

from features.distances.simd.arithmetic import (
    greatest,
    pair_products,
    pair_squares,
    pair_sums,
    root,
    saturating_add,
    saturating_sub,
    total,
)
from features.distances.simd.lanes import (
    deal,
    dealt_order,
    full,
    neighbours,
    only,
    reinterpret,
    widen,
)
from features.distances.simd.memory import (
    address,
    aligned_empty,
    aligned_zeros,
    fetch,
    fetch_ahead,
    in_blocks,
    load,
    readable,
    registers,
    store,
)
from features.distances.simd.vector import REGISTER_BYTES, has, inlined, specialised
from features.distances.simd.x86 import VNNI, add_byte_quads, byte_pairs, settled

__all__ = [
    "REGISTER_BYTES",
    "VNNI",
    "add_byte_quads",
    "address",
    "aligned_empty",
    "aligned_zeros",
    "byte_pairs",
    "deal",
    "dealt_order",
    "fetch",
    "fetch_ahead",
    "full",
    "greatest",
    "has",
    "in_blocks",
    "inlined",
    "load",
    "neighbours",
    "only",
    "pair_products",
    "pair_squares",
    "pair_sums",
    "readable",
    "registers",
    "reinterpret",
    "root",
    "saturating_add",
    "saturating_sub",
    "settled",
    "specialised",
    "store",
    "total",
    "widen",
]
