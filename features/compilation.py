"""Tells compiled kernels of one version of the code from those of another."""

import hashlib
from pathlib import Path


def sources_stamp() -> str:
    """A hash of all that is compiled.

    Numba watches only a kernel's own file, so after an upgrade its cache would keep the old code of
    the functions that the kernel calls.
    """
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    compiled = [text for text in sources if b"numba" in text or b"simd" in text]
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:12]
