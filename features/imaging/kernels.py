"""Compiled forms of the slowest steps of reading a film. They change no pixel.

One is the look-up of grey levels, and one their reduction. The others decode the usual kind of
lossless JPEG (ITU-T T.81, annex H), which has one channel and the first predictor.

Where a code starts is known only once the one before it is read, which leaves a processor mostly
idle. But a reader that starts anywhere soon falls into step with the true codes. So several
stretches are read side by side, and one counts only if the stretch before ends where it began.
"""

from typing import Any

import numpy as np
from numba import njit, types, uint8, uint16, void
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Samples = NDArray[np.uint16]
Table = NDArray[np.uint32]
Words = NDArray[np.uint64]

LANES, STRETCH_BITS = 6, 1 << 17
#: A lane reads this many bits to fall into step.
RUN_UP_BITS = 1 << 9
#: A difference of up to this many bits, code included, takes one look-up.
QUICK_BITS = 13
LONGEST_BITS = 32
u64 = np.uint64
i64: Any = np.int64
_LOOK_UP = void(types.Array(uint16, 1, "C", readonly=True), uint8[::1], uint8[::1])
_REDUCE = uint8[:, ::1](types.Array(uint8, 2, "C", readonly=True), types.intp)


@njit(_LOOK_UP, nogil=True, cache=True)
def look_up(patterns: Samples, table: Bytes, levels: Bytes) -> None:
    for at in range(len(patterns)):
        levels[at] = table[patterns[at]]


@njit(_REDUCE, nogil=True, cache=True)
def reduce(pixels: Bytes, factor: int) -> Bytes:
    """The mean of each square, or of what the edge leaves of it, rounded as Pillow's ``reduce``."""
    rows, columns = pixels.shape
    means = np.empty((-(-rows // factor), -(-columns // factor)), np.uint8)
    width = means.shape[1]
    down, sums = np.empty(width * factor, np.uint32), np.empty(width, np.uint32)
    for row in range(len(means)):
        band = pixels[row * factor : (row + 1) * factor]
        down[:], sums[:] = 0, 0
        for line in range(len(band)):
            for at in range(columns):
                down[at] += band[line, at]
        for offset in range(factor):
            for at in range(width):
                sums[at] += down[u64(at * factor + offset)]
        for first, count in (0, factor), (width - 1, columns - (width - 1) * factor):
            area = count * len(band)
            share = np.uint32(np.float32(1 << 24) / np.float32(area))
            for at in range(u64(first), u64(width)):
                means[row, at] = np.uint32((sums[at] + area // 2) * share) >> 24
    return means


def decode_lossless(
    scan: memoryview, table: bytes, rows: int, columns: int, bits: int
) -> Samples | None:
    """``table`` is as in a DHT segment. None means that it is faulty, or the scan too short."""
    lengths = np.repeat(np.arange(1, 17), list(table[:16]))
    sizes = np.frombuffer(table[16:], np.uint8)
    spans = 1 << 16 - lengths
    if len(sizes) != len(lengths) or not 0 < spans.sum() < 1 << 16 or sizes.max() > 16:
        return None
    # By the next 16 bits. libjpeg takes 17 bits that are no code for a difference of 0.
    codes = np.full(1 << 16, 17, np.uint32)
    codes[: spans.sum()] = np.repeat(lengths | sizes.astype(int) << 8, spans)
    given = np.frombuffer(scan, np.uint8)
    plain = np.empty(len(given) + 16, np.uint8)
    count = _unstuff(given, _words(given), plain, _words(plain))
    plain[count:] = 0
    samples = np.empty((rows, columns), np.uint16)
    if not _read_differences(_words(plain), 8 * count, codes, samples.ravel()):
        return None
    _add_up(samples, 1 << bits - 1)
    return samples


def _words(data: Bytes) -> Words:
    """The eight bytes from each byte on."""
    return np.ndarray((max(0, len(data) - 7),), "<u8", data, strides=(1,))


@njit(nogil=True, cache=True)
def _unstuff(given: Bytes, given_words: Words, plain: Bytes, plain_words: Words) -> int:
    """Copies up to the first marker, without the zero that follows each 0xFF. Returns the count."""
    at = count = 0
    while at < len(given):
        if at < len(given_words):
            word = given_words[u64(at)]
            if not (~word - u64(0x0101010101010101)) & word & u64(0x8080808080808080):
                plain_words[u64(count)] = word  # It has no 0xFF.
                at, count = at + 8, count + 8
                continue
        while at < len(given) and given[at] != 0xFF:
            plain[count] = given[at]
            at, count = at + 1, count + 1
        if at + 1 >= len(given) or given[at + 1]:
            break
        plain[count] = 0xFF
        at, count = at + 2, count + 1
    return count


@njit(forceinline=True)
def _swapped(word: np.uint64) -> np.uint64:
    """The bytes in the other order. LLVM makes one instruction of this."""
    pairs, quads = u64(0x00FF00FF00FF00FF), u64(0x0000FFFF0000FFFF)
    word = (word & pairs) << u64(8) | word >> u64(8) & pairs
    word = (word & quads) << u64(16) | word >> u64(16) & quads
    return word << u64(32) | word >> u64(32)


@njit(forceinline=True)
def _entry(ahead: np.uint64, code: np.uint64) -> np.uint64:
    """The next difference, modulo 65,536, above a byte with the number of its bits."""
    length, size = code & u64(0xFF), code >> u64(8)
    if size == 16:
        return u64(0x8000 << 8) | length
    most = (u64(1) << size) - u64(1)
    value = ahead >> (u64(64) - length - size) & most
    difference = value if value > most >> u64(1) else value - most
    return (difference & u64(0xFFFF)) << u64(8) | length + size


@njit(nogil=True, cache=True)
def _read_differences(words: Words, bits: int, codes: Table, found: Samples) -> bool:
    """Fills ``found``, and tells whether there were enough."""
    quick = np.zeros(1 << QUICK_BITS, np.uint32)
    for start in range(len(quick)):
        entry = _entry(u64(start) << u64(64 - QUICK_BITS), u64(codes[start << 16 - QUICK_BITS]))
        quick[start] = entry if entry & u64(0xFF) <= QUICK_BITS else u64(0)

    # As a function of its own, it would spend most of its time counting references to the arrays.
    def read(place: np.uint64) -> tuple[np.uint64, np.uint64]:
        """The difference at a place, and the place after it."""
        ahead = _swapped(words[place >> u64(3)]) << (place & u64(7))
        entry = u64(quick[ahead >> u64(64 - QUICK_BITS)])
        if not entry:
            entry = _entry(ahead, u64(codes[ahead >> u64(48)]))
        return entry >> u64(8), place + (entry & u64(0xFF))

    lanes = np.empty((LANES, STRETCH_BITS + 2 * RUN_UP_BITS + 32), np.uint16)
    starts, places = np.empty(LANES + 1, np.uint64), np.empty(LANES, np.uint64)
    true, count = u64(0), 0
    while true < bits and count < len(found):
        starts[0] = true
        for lane in range(1, LANES + 1):
            place = u64(min(i64(true) + lane * STRETCH_BITS, bits))
            end = u64(min(i64(place) + RUN_UP_BITS, bits))
            while place < end:
                place = read(place)[1]
            starts[lane] = min(place, u64(bits))
        for lane in range(LANES):
            places[lane] = starts[lane]
        together = 0
        while True:
            room = STRETCH_BITS
            for lane in range(LANES):
                room = min(room, i64(starts[lane + 1]) - i64(places[lane]))
            if room < LONGEST_BITS:
                break
            for step in range(together, together + room // LONGEST_BITS):
                for lane in range(LANES):
                    lanes[lane, u64(step)], places[lane] = read(places[lane])
            together += room // LONGEST_BITS
        for lane in range(LANES):
            done = 0
            if starts[lane] == true:
                done, true = together, places[lane]
            while true < starts[lane + 1]:
                lanes[lane, done], true = read(true)
                done += 1
            done = min(done, len(found) - count)
            for step in range(done):
                found[u64(count + step)] = lanes[lane, u64(step)]
            count += done
    return count == len(found)


@njit(nogil=True, cache=True)
def _add_up(samples: Samples, first: int) -> None:
    """Each sample is predicted by the one to its left, and a row's first by the one above it."""
    for row in range(len(samples)):
        line = samples[row]
        value = first
        for column in range(len(line)):
            value += line[column]
            line[column] = value
        first = line[0]


# The import loads every kernel, so that no file waits for one.
decode_lossless(memoryview(bytes(16)), bytes([1, *bytes(16)]), 2, 2, 12)
