"""The index: each context's features as one memory-mapped array, a cache of the database.

``KEY.rows`` is a 64-byte header and then one feature after another. ``KEY.keys`` holds each one's
picture digest. Rows are only ever appended, under a lock, and reach the disk before their keys do,
so a reader or a crash never meets half a row. Being keyed by picture, an index is right for any
database.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from django.conf import settings
from filelock import FileLock
from numpy.typing import NDArray

from features.engine.store import Numbers
from features.engine.values import References, Rows
from retrieval.pipeline import encoding

HEADER = 64
#: The key of a row whose picture was deleted.
ERASED = 0
#: A job copies up to this many bytes of features. With more, one erased row hardly matters.
COPY_BYTES = 128 << 20
CACHED_DIGESTS = 4096


def folder() -> Path:
    path: Path = settings.IRMA_INDEX_DIR
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@dataclass(frozen=True, eq=False)
class Mapped:
    """An index as it was at one moment."""

    #: It ends in random bytes, which change when the index is rebuilt but not when it grows.
    header: bytes
    keys: Numbers
    data: NDArray[Any]
    inode: int = 0

    def slots(self, digests: Numbers) -> Rows:
        """Where each picture's feature is, or -1."""
        wanted, position = np.unique_inverse(digests)
        slots = np.full(len(wanted), -1)
        if len(wanted):
            # Among more digests than the cache holds, keys are found far sooner in their order.
            order = np.argsort(self.keys) if len(wanted) > CACHED_DIGESTS else slice(None)
            places = np.empty(len(self.keys), np.intp)
            places[order] = np.minimum(np.searchsorted(wanted, self.keys[order]), len(wanted) - 1)
            hits = np.flatnonzero(wanted[places] == self.keys)
            slots[places[hits]] = hits
        return slots[position]

    def references(self, slots: Rows) -> References[Any]:
        return References(self.data, slots)


_EMPTY = Mapped(b"", np.zeros(0, np.int64), np.zeros(0))


class Index:
    def __init__(self, context_key: str) -> None:
        base = folder() / context_key
        self._rows, self._keys = base.with_suffix(".rows"), base.with_suffix(".keys")
        self._lock = FileLock(base.with_suffix(".lock"))

    @classmethod
    def all(cls) -> dict[str, "Index"]:
        return {path.stem: cls(path.stem) for path in folder().glob("*.rows")}

    def map(self) -> Mapped:
        """The index as it is now. One that is not whole is dropped, to be filled again."""
        with self._lock:
            try:
                with self._rows.open("rb") as file:
                    header = file.read(HEADER)
                    dtype, shape = encoding.layout(header.ljust(HEADER))
                    keys = np.fromfile(self._keys, np.int64)
                    data = np.memmap(file, dtype, "r", HEADER, (len(keys), *shape))
                    status = os.fstat(file.fileno())
                    if status.st_size != HEADER + data.nbytes:
                        raise ValueError("Rows without keys could be neither erased nor reused.")
            except (FileNotFoundError, TypeError, ValueError):
                self.drop()
                return _EMPTY
        return Mapped(header, keys, np.asarray(data), status.st_ino)

    def read(self, digests: Numbers) -> References[Any]:
        """These pictures' features, copied so that no erasure alters them. A missing slot is -1."""
        with self._lock:
            mapped = self.map()
            slots = mapped.slots(digests)
            there = slots >= 0
            if there.sum() * mapped.data[:1].nbytes > COPY_BYTES:
                return mapped.references(slots)
            return References(mapped.data[slots[there]], np.where(there, there.cumsum() - 1, -1))

    def holds(self, mapped: Mapped) -> bool:
        """Whether a mapping can still be read: touching a page that was cut off is fatal."""
        try:
            status = self._rows.stat()
        except FileNotFoundError:
            return not len(mapped.keys)
        # Another process may have rebuilt the file since it was cut.
        return status.st_ino == mapped.inode and status.st_size >= HEADER + mapped.data.nbytes

    def extend(self, blocks: Iterable[tuple[Numbers, NDArray[Any]]]) -> None:
        """Append blocks of digests with their features. Raises ValueError for another shape."""
        for digests, features in blocks:
            header = encoding.header(features.dtype, features.shape[1:])
            with self._lock:
                if not self._keys.exists():
                    self._rows.write_bytes(header + os.urandom(HEADER - len(header)))
                    self._keys.touch()
                count = self._keys.stat().st_size // 8
                with self._rows.open("r+b") as rows, self._keys.open("r+b") as keys:
                    if rows.read(len(header)) != header:
                        raise ValueError("Its shape differs from image to image.")
                    rows.seek(HEADER + count * features[0].nbytes)
                    rows.write(features.tobytes())
                    rows.flush()
                    os.fsync(rows.fileno())
                    keys.seek(count * 8)
                    keys.write(digests.tobytes())

    def erase(self, digests: Numbers) -> None:
        """Overwrite the features of these pictures. An index that is mostly erased is dropped."""
        with self._lock:
            mapped = self.map()
            doomed = np.isin(mapped.keys, digests)
            if not doomed.any():
                return
            if (doomed | (mapped.keys == ERASED)).mean() > 0.5:
                self.drop()
                return
            # Keys first: a crash in between must not leave a blank row under a live key.
            keys = np.memmap(self._keys, np.int64, "r+", shape=doomed.shape)
            keys[doomed] = ERASED
            keys.flush()
            np.memmap(self._rows, mapped.data.dtype, "r+", HEADER, mapped.data.shape)[doomed] = 0

    def keep_only(self, wanted: Callable[[], Numbers]) -> int:
        """Erase all other pictures, and count them. The lock keeps queries from taking one up."""
        with self._lock:
            others = np.setdiff1d(self.map().keys, np.append(wanted(), ERASED))
            self.erase(others)
        return len(others)

    def drop(self) -> None:
        with self._lock:
            self._keys.unlink(missing_ok=True)
            self._rows.unlink(missing_ok=True)
