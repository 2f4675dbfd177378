"""Tunes the allocator of a process that handles one large file after another."""

import ctypes
from contextlib import suppress

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_buffers() -> None:
    """Call it before any thread starts.

    glibc would hand each large buffer back to the system, and faulting the next one in takes as
    long as reading an uncompressed DICOM file. With one arena, all threads reuse the same memory.
    """
    with suppress(AttributeError):  # Another C library.
        for option, value in (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 192 << 20), (M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
