"""A ZIP whose directory is kept on disk: zipfile would hold half a kilobyte for each file."""

import zipfile
from collections.abc import Iterator
from typing import Any

from retrieval.ingest.scratch import Pile


class _Files(list[zipfile.ZipInfo]):
    """Stands in for zipfile's list and its dict by name, and looks empty to it."""

    def __init__(self) -> None:
        self.pile = Pile[zipfile.ZipInfo]()
        self.number = self.size = 0

    def append(self, info: zipfile.ZipInfo) -> None:
        if not info.filename.endswith(("/", "\\")):
            self.pile.append(info)
            self.number += 1
            self.size += info.file_size

    def __setitem__(self, name: Any, info: Any) -> None:
        """No file is looked up by name."""


class LargeZip(zipfile.ZipFile):
    """It does not see whether files overlap, so check ``files.size`` before reading them."""

    def _RealGetContents(self) -> None:
        self.filelist = self.NameToInfo = self.files = _Files()  # type: ignore[assignment]
        super()._RealGetContents()  # type: ignore[misc]

    def __iter__(self) -> Iterator[zipfile.ZipInfo]:
        return iter(self.files.pile)
