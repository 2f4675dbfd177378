"""The arithmetic of ``graph.dinov2`` as one kernel, for x86 processors with AVX2 or more.

A vector holds one channel of a *tile* of 16 tokens, so norms and softmax need no sums across lanes.
A pass is a row of *stages*. Each needs all tiles of the one before it: attention for their keys,
and a linear layer for their least and greatest value, between which it rounds to 256 steps.

Without VNNI, half of the multiplications in a linear layer would only widen its sums to 32 bits.
So a *block* of products is summed in 16 bits wherever Cauchy's inequality shows that it fits.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial

from features.distances import simd
from features.encoder.layout import HEAD_WIDTH

TILE, HALF = 16, 8
#: A step makes so many channels of a tile, whose sums fill half of the registers.
ROWS = 16 if simd.REGISTER_BYTES == 64 else 4
#: The channels in a block, and the same in 32-bit words of four bytes.
BLOCK, WORDS = 64, 16
#: Attention multiplies int16, two to a word. Vectors of this length cannot overflow 32 bits.
HEAD_WORDS, LENGTH = HEAD_WIDTH // 2, 32_700
#: The stages of a layer. Before the first layer, stage 0 embeds the patches.
PROJECT, ATTEND, MIX, EXPAND, CONTRACT = STAGES = range(5)
STAGE_COUNT = len(STAGES)

f32 = np.float32
#: Adding this rounds a small number to a whole one, which is then in the lowest bits.
ROUNDER = f32(1.5 * 2**23)
#: Beyond this, the normal distribution function is within 2e-5 of 0 or 1.
GELU_REACH = 4.2


def _polynomial(function: Any, degree: int, low: float, high: float) -> tuple[np.float32, ...]:
    """Coefficients that approximate a function, the highest first."""
    fitted = Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    return tuple(fitted.convert(kind=Polynomial).coef[::-1].astype(f32))


_POWER_OF_TWO = _polynomial(math.exp2, 4, -0.5, 0.5)
#: (Phi(x) - 1/2) / x, as a function of x squared.
_NORMAL = _polynomial(lambda s: math.erf((s / 2) ** 0.5) / 2 / s**0.5, 9, 0, GELU_REACH**2)


@njit(nogil=True, cache=True, error_model="numpy")
def run(model: Any, state: Any, stages: tuple[int, int], tiles: tuple[int, int]) -> None:
    """A range of stages, for a range of tiles. See ``compiled.Model`` and ``compiled.State``."""
    width = state.tokens.shape[1]
    words, scores = _tile(state.words, tiles[0]), _tile(state.scores, tiles[0])
    spreads = _tile(state.spreads, tiles[0])
    for stage in range(*stages):
        layer, kind = divmod(stage - 1, STAGE_COUNT)
        low, high = state.lows[stage].min(), state.highs[stage].max()
        for tile in range(*tiles):
            tokens, given = _tile(state.tokens, tile), _tile(state.given, tile)
            if stage == 0:
                _embed(model.embedding, _tile(state.patches, tile), given)
            elif kind == ATTEND:
                _attend(state.stacked, state.units, tile, model.tokens, scores, words, given)
            else:
                linear = 4 * layer + max(kind - 1, 0)
                _linear(model, linear, given, low, high, words, spreads)
            if kind in (MIX, CONTRACT):
                for i in range(0, width * TILE, TILE):
                    simd.store(tokens, i, _at(tokens, i) + _at(given, i))
                if kind == CONTRACT and stage and model.taps[layer]:
                    _add_normalised(tokens, model.tap_gain, _tile(state.result, tile), 1)
                _add_normalised(tokens, model.gains[2 * layer + 1 + (kind == CONTRACT)], given, 0)
            if kind == PROJECT:
                heads = width // HEAD_WIDTH
                _stack(given, heads, _tile(state.stacked, tile), _tile(state.units, tile))
            else:
                channels = model.linears[2, 1] if kind == EXPAND else width
                ends = _activate(given, channels, kind == EXPAND)
                state.lows[stage + 1, tile], state.highs[stage + 1, tile] = ends


@simd.inlined
def _tile(array: Any, tile: int) -> Any:
    return simd.address(array, tile * array.shape[1] * TILE)


@simd.inlined
def _at(memory: Any, index: int) -> Any:
    return simd.load(memory, index, TILE)


@simd.inlined
def _all(value: Any) -> Any:
    return simd.full(TILE, f32(value))


@simd.inlined
def _evaluate(coefficients: Any, x: Any) -> Any:
    value = _all(coefficients[0])
    for i in range(1, len(coefficients)):
        value = value * x + coefficients[i]
    return value


@simd.inlined
def _embed(matrix: Any, patches: Any, out: Any) -> None:
    pixels, width = matrix.shape
    sums = simd.registers(_all(0), ROWS)
    for first in range(0, width, ROWS):
        for r in range(ROWS):
            sums[r] = _all(0)
        for k in range(pixels):
            for r in range(ROWS):
                sums[r] += _at(patches, k * TILE) * simd.address(matrix, k * width + first)[r]
        for r in range(ROWS):
            simd.store(out, (first + r) * TILE, sums[r])


@simd.inlined
def _packed(first: Any, second: Any, factor: Any) -> Any:
    """Two vectors times a factor, rounded to int16, in the halves of each word."""
    low = simd.reinterpret(first * factor + ROUNDER, np.int32)
    return low & 0xFFFF | simd.reinterpret(second * factor + ROUNDER, np.int32) << 16


@simd.inlined
def _stack(given: Any, heads: int, stacked: Any, units: Any) -> None:
    """Each head's query, key and value in int16 at one length, and the units that restore them.

    A word holds two channels of a query or a key, but one channel of two tokens' values.
    """
    for head in range(3 * heads):
        channels, squares = simd.address(given, head * HEAD_WIDTH * TILE), _all(1e-20)
        for i in range(0, HEAD_WIDTH * TILE, TILE):
            squares += _at(channels, i) * _at(channels, i)
        unit = simd.root(squares) / LENGTH
        simd.store(units, head * TILE, unit)
        factor = _all(1) / unit
        for i in range(0, HEAD_WORDS * TILE, TILE):
            words = _packed(_at(channels, 2 * i), _at(channels, 2 * i + TILE), factor)
            if head >= 2 * heads:
                words = simd.reinterpret(simd.deal(simd.reinterpret(words, np.int16), 2), np.int32)
            simd.store(stacked, head * HEAD_WORDS * TILE + i, words)


@simd.inlined
def _add_pairs(sums: Any, vectors: Any, count: int, factors: Any, row: int, step: int) -> None:
    """``sums[r] += vectors[k] * factors[r * row + k * step]`` in both halves, for k < count."""
    for k in range(count):
        vector = simd.reinterpret(_at(vectors, k * TILE), np.int16)
        for r in range(ROWS):
            sums[r] += simd.pair_products(vector, _pair(factors[r * row + k * step]))


@simd.inlined
def _attend(
    stacked: Any, units: Any, tile: int, tokens: int, scores: Any, shares: Any, out: Any
) -> None:
    heads, size = units.shape[1] // 3, HEAD_WORDS * TILE
    nothing = simd.full(TILE, np.int32(0))
    sums = simd.registers(nothing, ROWS)
    for head in range(heads):
        queries = simd.address(_tile(stacked, tile), head * size)
        for first in range(0, tokens, ROWS):
            other, lane = first // TILE, first % TILE
            keys = simd.address(_tile(stacked, other), (heads + head) * size + lane)
            key_units = simd.address(_tile(units, other), (heads + head) * TILE + lane)
            for r in range(ROWS):
                sums[r] = nothing
            _add_pairs(sums, queries, HEAD_WORDS, keys, 1, TILE)
            for r in range(ROWS):
                score = simd.widen(sums[r], np.float32) * key_units[r]
                simd.store(scores, (first + r) * TILE, score)
        unit = _softmax(scores, tokens, _at(_tile(units, tile), head * TILE), units, head, shares)
        for first in range(0, HEAD_WIDTH, ROWS):
            for r in range(ROWS):
                sums[r] = nothing
            for key in range(0, tokens, TILE):
                values = _tile(stacked, key // TILE)
                values = simd.address(values, (2 * heads + head) * size + first * HALF)
                count = min(HALF, (tokens - key + 1) // 2)
                _add_pairs(sums, simd.address(shares, key * HALF), count, values, HALF, 1)
            for r in range(ROWS):
                mixed = simd.widen(sums[r], np.float32) * unit
                simd.store(out, (head * HEAD_WIDTH + first + r) * TILE, mixed)


@simd.inlined
def _softmax(scores: Any, count: int, query_unit: Any, units: Any, head: int, shares: Any) -> Any:
    """Each key's share times its value's unit, in int16. Returns the unit of these."""
    highest, total, weighted = _at(scores, 0), _all(0), _all(0)
    for i in range(0, count * TILE, TILE):
        highest = np.maximum(highest, _at(scores, i))
    scale = query_unit * (math.log2(math.e) / HEAD_WIDTH**0.5)
    value_units = (2 * units.shape[1] // 3 + head) * TILE
    for key in range(count):
        x = np.maximum((_at(scores, key * TILE) - highest) * scale, -40)
        whole = x + ROUNDER
        power = simd.reinterpret(_evaluate(_POWER_OF_TWO, x - (whole - ROUNDER)), np.int32)
        share = simd.reinterpret(power + (simd.reinterpret(whole, np.int32) << 23), np.float32)
        total += share
        share = share * _tile(units, key // TILE)[value_units + key % TILE]
        weighted += share
        simd.store(scores, key * TILE, share)
    simd.store(scores, count * TILE, _all(0))
    factor = _all(LENGTH) / weighted
    for i in range(0, count * TILE, 2 * TILE):
        simd.store(shares, i // 2, _packed(_at(scores, i), _at(scores, i + TILE), factor))
    return _all(1) / (factor * total)


@simd.inlined
def _add_normalised(tokens: Any, gains: Any, out: Any, kept: int) -> None:
    """Each token at mean 0 and variance 1, times ``gains``, plus ``kept`` times what was there."""
    total = squares = _all(0)
    for c in range(len(gains)):
        total += _at(tokens, c * TILE)
    mean = total / len(gains)
    for c in range(len(gains)):
        centred = _at(tokens, c * TILE) - mean
        squares += centred * centred
    scale = _all(1) / simd.root(squares / len(gains) + 1e-6)
    for c in range(len(gains)):
        value = (_at(tokens, c * TILE) - mean) * scale * gains[c]
        simd.store(out, c * TILE, value + _at(out, c * TILE) if kept else value)


@simd.inlined
def _activate(values: Any, channels: int, gelu: bool) -> tuple[float, float]:
    """Applies GELU if asked to. Returns the least and the greatest of the values and 0."""
    low = high = _all(0)
    for i in range(0, channels * TILE, TILE):
        x = _at(values, i)
        if gelu:
            x = np.maximum(x, -GELU_REACH)
            near = np.minimum(x, GELU_REACH)
            x = x * (near * _evaluate(_NORMAL, near * near) + 0.5)
            simd.store(values, i, x)
        low, high = np.minimum(low, x), np.maximum(high, x)
    return -simd.greatest(low * -1), simd.greatest(high)


@simd.inlined
def _round(values: Any, channels: int, step: Any, zero: int, words: Any, spreads: Any) -> None:
    """Four channels' bytes to a word. A block's spread is its greatest sum of squares in a lane."""
    for block in range(channels // BLOCK):
        first = second = _all(0)
        for word in range(block * WORDS, (block + 1) * WORDS):
            packed = simd.full(TILE, np.int32(0))
            for byte in range(4):
                x = _at(values, (4 * word + byte) * TILE) * (1 / step) + ROUNDER
                x = np.minimum(x, ROUNDER + f32(255 - zero))
                x = np.maximum(x, ROUNDER - f32(zero))
                packed = packed | (simd.reinterpret(x + f32(zero), np.int32) & 255) << 8 * byte
                x -= ROUNDER
                first, second = (first + x * x, second) if byte < 2 else (first, second + x * x)
            simd.store(words, word * TILE, packed)
        spreads[block] = simd.greatest(np.maximum(first, second))


@simd.inlined
def _linear(
    model: Any, linear: int, given: Any, low: float, high: float, words: Any, spreads: Any
) -> None:
    """ONNX's DynamicQuantizeMatMul, in place."""
    inputs, outputs, channel, block = model.linears[linear]
    step = f32((high - low) / 255) if high > low else f32(1)
    zero, blocks = int(np.rint(-low / step)), inputs // BLOCK
    _round(given, inputs, step, zero, words, spreads)
    nothing = simd.full(TILE, np.int32(0))
    sums = simd.registers(nothing, ROWS)
    for first in range(0, outputs, ROWS):
        weights = simd.address(model.weights, block * ROWS * WORDS)
        for r in range(ROWS):
            sums[r] = nothing
        if model.narrow:
            for i in range(blocks):
                _add_block(
                    sums,
                    simd.address(words, i * WORDS * TILE),
                    simd.address(weights, i * ROWS * WORDS),
                    simd.address(model.halves, (block + i) * ROWS),
                    zero,
                    spreads[i] < simd.address(model.bearable, block)[i],
                )
        else:
            _add_words(sums, words, weights, blocks * WORDS)
            for r in range(ROWS):
                sums[r] -= zero * simd.address(model.totals, channel + first)[r]
        block += blocks
        steps = simd.address(model.steps, channel + first)
        biases = simd.address(model.biases, channel + first)
        for r in range(ROWS):
            value = simd.widen(sums[r], np.float32) * (steps[r] * step) + biases[r]
            simd.store(given, (first + r) * TILE, value)


@simd.inlined
def _add_words(sums: Any, words: Any, weights: Any, count: int) -> None:
    for k in range(count):
        given = _at(words, k * TILE)
        for r in range(ROWS):
            sums[r] = simd.add_byte_quads(sums[r], given, simd.full(TILE, weights[k * ROWS + r]))


@simd.inlined
def _add_block(sums: Any, words: Any, weights: Any, halves: Any, zero: int, fits: bool) -> None:
    """Adds (byte - zero) * weight. ``halves`` are the weights' sums in a word's two halves."""
    ones = simd.reinterpret(simd.full(TILE, np.int32(0x10001)), np.int16)
    if not fits:
        _add_words(sums, words, weights, WORDS)
        for r in range(ROWS):
            sums[r] -= simd.pair_products(_pair(halves[r]), ones * zero)
        return
    # These may wrap around on the way, but end within their range.
    short = simd.registers(ones, ROWS)
    for r in range(ROWS):
        short[r] = _pair(halves[r]) * -zero
    for k in range(WORDS):
        given = _at(words, k * TILE)
        for r in range(ROWS):
            pairs = simd.byte_pairs(given, simd.full(TILE, weights[k * ROWS + r]))
            short[r] = simd.settled(short[r] + pairs)
    for r in range(ROWS):
        sums[r] += simd.pair_products(short[r], ones)


@simd.inlined
def _pair(word: Any) -> Any:
    return simd.reinterpret(simd.full(TILE, word), np.int16)
