"""Where originals and other stored files live."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from django.contrib.staticfiles.storage import StaticFilesStorage
from django.core.files import File
from django.core.files.storage import FileSystemStorage


class AtomicStorage(FileSystemStorage):
    """A file appears whole or not at all. Names are content hashes, so saving twice overwrites."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: "File[Any]") -> str:
        path = Path(self.path(name))
        if not path.parent.is_dir():
            Path(self.location).mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
        try:
            with open(descriptor, "wb") as file:  # noqa: PTH123
                file.writelines(content.chunks())
            Path(draft).replace(path)
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise
        return name


class StaticStorage(StaticFilesStorage):
    """Remembers the addresses of static files, of which each page asks for about ten."""

    def __init__(self) -> None:
        super().__init__()
        self.url = cache(super().url)  # type: ignore[method-assign]
