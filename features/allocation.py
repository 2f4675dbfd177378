"""Tunes the allocator of a process that handles one large file after another."""

import ctypes
from contextlib import suppress

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -3, -4, -8


def keep_buffers(*, largest: bool = True) -> None:
    """Call it before any thread starts. A job's tables, above 32 MB, are the ``largest``.

    glibc would hand each large buffer back to the system, and faulting the next one in takes as
    long as reading an uncompressed DICOM file. With one arena, all threads reuse the same memory.
    """
    mapping = (M_MMAP_MAX, 0) if largest else (M_MMAP_THRESHOLD, 32 << 20)
    with suppress(AttributeError):  # Another C library.
        for option, value in mapping, (M_TRIM_THRESHOLD, 192 << 20), (M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
