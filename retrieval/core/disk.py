"""A list, a dict and a sort that spill to disk, so that memory does not grow with an archive.

They hold paths, and so patients' names. Their files lie in the data folder and have no name, so
nobody else opens them, and they go with their object or their process, however that ends.
"""

import os
import pickle
import sqlite3
import tempfile
import weakref
from collections.abc import Iterable, Iterator, MutableMapping
from functools import cached_property
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import IO, Generic, TypeVar

from django.conf import settings

V = TypeVar("V")

#: At most this many values are held in memory.
CHUNK = 1000


class Database:
    def __init__(self, schema: str) -> None:
        with tempfile.NamedTemporaryFile(dir=settings.IRMA_DATA_DIR, prefix=".scratch-") as file:
            connection = sqlite3.connect(file.name, isolation_level=None, check_same_thread=False)
            # The open database needs no file name: it has no journal, and never commits.
            connection.executescript(
                f"PRAGMA journal_mode=OFF; PRAGMA cache_size=-1000; BEGIN EXCLUSIVE; {schema}"
            )
        weakref.finalize(self, connection.close)
        self.execute, self.executemany = connection.execute, connection.executemany


class DiskList(Generic[V]):
    """A list that is added to, and then read from its start any number of times."""

    def __init__(self, values: Iterable[V] = ()) -> None:
        self._ends = [0]
        self._last: list[V] = []
        self.extend(values)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, value: V) -> None:
        self._last.append(value)
        if len(self._last) == CHUNK:
            pickle.dump(self._last, self._file)
            self._file.flush()
            self._ends.append(self._file.tell())
            self._last = []

    def extend(self, values: Iterable[V]) -> None:
        for value in values:
            self.append(value)

    def __iter__(self) -> Iterator[V]:
        for start, end in pairwise(self._ends):
            yield from pickle.loads(os.pread(self._file.fileno(), end - start, start))
        yield from self._last


class DiskDict(MutableMapping[str, V]):
    """A dict, in the order of insertion."""

    def __init__(self, pairs: Iterable[tuple[str, V]] = ()) -> None:
        self._database = Database("CREATE TABLE shelf (key TEXT UNIQUE, value)")
        self.store(pairs)

    def store(self, pairs: Iterable[tuple[str, V]]) -> None:
        self._database.executemany(
            "INSERT INTO shelf VALUES (?, ?) "
            "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
            ((key, pickle.dumps(value)) for key, value in pairs),
        )

    def add(self, key: str, value: V) -> bool:
        """Whether the key was new. If not, its value stays."""
        insert = "INSERT OR IGNORE INTO shelf VALUES (?, ?)"
        return bool(self._database.execute(insert, (key, pickle.dumps(value))).rowcount)

    def pairs(self) -> Iterator[tuple[str, V]]:
        """As ``items``, in one query."""
        for key, value in self._database.execute("SELECT key, value FROM shelf ORDER BY rowid"):
            yield key, pickle.loads(value)

    def __setitem__(self, key: str, value: V) -> None:
        self.store([(key, value)])

    def __getitem__(self, key: str) -> V:
        row = self._database.execute("SELECT value FROM shelf WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise KeyError(key)
        value: V = pickle.loads(row[0])
        return value

    def __delitem__(self, key: str) -> None:
        if not self._database.execute("DELETE FROM shelf WHERE key = ?", (key,)).rowcount:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        for (key,) in self._database.execute("SELECT key FROM shelf ORDER BY rowid"):
            yield key

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM shelf").fetchone()[0])


def by_key(pairs: Iterable[tuple[str, V]]) -> Iterator[tuple[str, V]]:
    """Sorted, and stable."""
    pairs = iter(pairs)
    if len(first := list(islice(pairs, CHUNK))) < CHUNK:
        yield from sorted(first, key=itemgetter(0))
        return
    database = Database("CREATE TABLE pairs (key, at, value, PRIMARY KEY (key, at)) WITHOUT ROWID")
    # As bytes, because a file's name need not be valid text.
    rows = (
        (key.encode(errors="surrogatepass"), at, pickle.dumps(value))
        for at, (key, value) in enumerate(chain(first, pairs))
    )
    database.executemany("INSERT INTO pairs VALUES (?, ?, ?)", rows)
    for key, value in database.execute("SELECT key, value FROM pairs ORDER BY key, at"):
        yield key.decode(errors="surrogatepass"), pickle.loads(value)
