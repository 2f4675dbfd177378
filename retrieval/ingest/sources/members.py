"""The files of a folder, ZIP or tar, and of the archives in it, one after the other."""

import lzma
import os
import shutil
import stat
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Self

from django.conf import settings
from django.template.defaultfilters import filesizeformat

from features.errors import UserError
from retrieval.core.disk import DiskList, by_key
from retrieval.ingest.sources.kinds import Kind, kind_of

DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    NotImplementedError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
)
# Small archives of flat pictures expand a lot, and do no harm.
FREE_EXPANSION = 64 << 20
# A ZIP can be made to contain itself.
DEEPEST = 32


class SourceError(UserError):
    """The whole folder or archive is refused. The message names no file."""


class UnreadableMember(Exception):
    """One file fails, and the others go on."""


@dataclass(frozen=True)
class Limits:
    members: int
    expansion: float
    file_bytes: int


@dataclass
class _Budget:
    """What an archive on disk has expanded to, with all the archives inside it."""

    limits: Limits
    packed: int
    unpacked: int = 0

    def spend(self, size: int) -> None:
        self.unpacked += size
        if self.unpacked > max(self.packed * self.limits.expansion, FREE_EXPANSION):
            raise SourceError(
                f"An archive expands to more than {self.limits.expansion:g} times its size "
                "(IRMA_MAX_EXPANSION)."
            )


@dataclass(frozen=True)
class Member:
    """A file, with a path such as "a/inner.zip/b/1.png". Read it before taking the next."""

    path: str
    size: int = 0
    open: Callable[[], IO[bytes]] | None = None
    problem: str = ""

    def read(self, size: int | None = None) -> bytes:
        if self.open is None:
            raise UnreadableMember(self.problem)
        try:
            with self.open() as file:
                return file.read(self.size if size is None else size)
        except DAMAGE as error:
            raise UnreadableMember(_cause(error)) from error


def walk(source: Path, limits: Limits) -> Generator[Member, None, None]:
    """Every file, in an order that is the same each time. Raises SourceError."""
    try:
        for count, member in enumerate(_members(source, limits), 1):
            _check_members(count, limits)
            if member.size > limits.file_bytes:
                limit = filesizeformat(limits.file_bytes)
                problem = f"The file is larger than {limit} (IRMA_MAX_UPLOAD_BYTES)."
                yield Member(member.path, problem=problem)
            else:
                yield member
    except UnreadableMember:
        raise SourceError(
            "This is not a folder, a ZIP or a tar, or the archive is incomplete."
        ) from None
    except DAMAGE as error:
        raise SourceError(_cause(error)) from error


def _members(source: Path, limits: Limits) -> Iterator[Member]:
    if source.is_dir():
        for member in _folder(source.resolve()):
            yield from _unpacked(member, _Budget(limits, member.size), depth=0)
    elif source.is_file():
        with source.open("rb") as file:
            yield from _archive(file, _Budget(limits, source.stat().st_size), depth=1)
    else:
        raise SourceError("There is no such folder or file.")


def _archive(file: IO[bytes], budget: _Budget, depth: int) -> Iterator[Member]:
    # A plain tar that ends with a ZIP passes for one, so tar is asked first.
    if is_tar(file):
        members = _tar(file, budget)
    elif zipfile.is_zipfile(file):
        members = _zip(file, budget)
    else:
        raise UnreadableMember("It is not a ZIP or a tar, or it is incomplete. Unpack it first.")
    for member in members:
        yield from _unpacked(member, budget, depth)


def _unpacked(member: Member, budget: _Budget, depth: int) -> Iterator[Member]:
    """The member itself, or its files if it is an archive. It lies inside ``depth`` others."""
    if member.open is None or kind_of(member.path) is not Kind.ARCHIVE:
        yield member
    elif depth >= DEEPEST:
        yield Member(member.path, problem=f"It lies inside {DEEPEST} archives. Unpack it first.")
    else:
        try:
            with _copied(member.open) if depth else member.open() as file:
                for inner in _archive(file, budget, depth + 1):
                    yield replace(inner, path=f"{member.path}/{inner.path}")
        except UnreadableMember as error:
            yield Member(member.path, problem=str(error))
        except DAMAGE as error:
            yield Member(member.path, problem=_cause(error))


@contextmanager
def _copied(opened: Callable[[], IO[bytes]]) -> Iterator[IO[bytes]]:
    """A nameless copy of an inner archive, since each seek backwards would unpack the outer one."""
    with tempfile.TemporaryFile(dir=settings.IRMA_DATA_DIR) as copy:
        with opened() as file:
            shutil.copyfileobj(file, copy)
        copy.seek(0)
        yield copy


def is_tar(file: IO[bytes]) -> bool:
    try:
        with tarfile.open(fileobj=file) as archive:
            return archive.next() is not None
    except DAMAGE:
        return False
    finally:
        file.seek(0)


def _folder(root: Path) -> Iterator[Member]:
    """A folder's files in order of name, and then those of its subfolders.

    IRMA's data folder is left out. It holds other collections' images, and closing the database
    file after reading it would drop SQLite's locks.
    """
    if root == settings.IRMA_DATA_DIR:
        raise SourceError("This is IRMA's own data folder. Name the folder with your images.")
    levels = [iter([(str(root), "")])]
    while levels:
        if not (found := next(levels[-1], None)):
            levels.pop()
            continue
        (folder, prefix), below = found, DiskList[tuple[str, str]]()
        try:
            entries = os.scandir(folder)
        except OSError as error:
            if not prefix:
                raise
            yield Member(prefix.rstrip("/"), problem=_cause(error))
            continue
        with entries:
            for name, is_folder in by_key(
                (e.name, e.is_dir(follow_symlinks=False)) for e in entries
            ):
                place, path = f"{folder}/{name}", prefix + _clean(name)
                if is_folder and Path(place) == settings.IRMA_DATA_DIR:
                    continue
                if is_folder:
                    below.append((place, f"{path}/"))
                elif member := _folder_member(place, path, root):
                    yield member
        levels.append(iter(below))


def _folder_member(place: str, path: str, root: Path) -> Member | None:
    try:
        status = os.lstat(place)
        if stat.S_ISLNK(status.st_mode):
            target, own = Path(os.path.realpath(place)), settings.IRMA_DATA_DIR
            enters_own = target.is_relative_to(own) and not root.is_relative_to(own)
            if enters_own or not target.is_relative_to(root):
                return Member(path, problem="A link that leads out of the folder is not followed.")
            status = target.stat()
    except OSError as error:
        return Member(path, problem=_cause(error))
    # Reading a pipe would block, and a linked folder is reached by its own path.
    if not stat.S_ISREG(status.st_mode):
        return None
    return Member(path, status.st_size, lambda: open(place, "rb"))  # noqa: PTH123


def _zip(file: IO[bytes], budget: _Budget) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        files = [info for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]
        _check_members(len(files), budget.limits)
        budget.spend(sum(info.file_size for info in files))
        for info in files:
            path = _clean(_zip_name(info))
            if info.flag_bits & 1:
                yield Member(path, problem="The file is encrypted. Pack it without a password.")
            elif stat.S_ISLNK(info.external_attr >> 16):
                yield Member(path, problem="A link in an archive is not followed.")
            else:
                yield Member(path, info.file_size, partial(archive.open, info))


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Info-ZIP write UTF-8 without saying so, which zipfile reads as code page 437."""
    try:
        return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the end, and would lose the rest silently."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if _is_end_mark(error):
                raise
            raise tarfile.ReadError from error


def _is_end_mark(error: tarfile.HeaderError) -> bool:
    """Whether this is the error that a block of zeros gives, with which every tar ends."""
    try:
        tarfile.TarInfo.frombuf(bytes(512), "ascii", "strict")
    except tarfile.HeaderError as end:
        return type(error) is type(end)
    return False


def _tar(file: IO[bytes], budget: _Budget) -> Iterator[Member]:
    path = ""
    # Read forwards only, so each byte is unpacked once.
    with tarfile.open(fileobj=file, tarinfo=_StrictHeader) as archive:
        try:
            while info := archive.next():
                budget.spend(info.offset_data - info.offset + info.size)
                path = _clean(info.name)
                if info.isfile():
                    yield Member(path, info.size, partial(_open_in_tar, archive, info))
                elif info.issym() or info.islnk():
                    yield Member(path, problem="A link in an archive is not followed.")
        except DAMAGE as error:
            yield Member(f"(the files after {path.rpartition('/')[2]})", problem=_cause(error))


def _open_in_tar(archive: tarfile.TarFile, info: tarfile.TarInfo) -> IO[bytes]:
    file = archive.extractfile(info)
    assert file  # Only a member that is no regular file has none.
    return file


def _check_members(count: int, limits: Limits) -> None:
    if count > limits.members:
        raise SourceError(
            f"There are more than {limits.members:,} files (IRMA_MAX_ARCHIVE_MEMBERS)."
        )


def _clean(path: str) -> str:
    """The path as valid Unicode, with accents composed as a label file has them."""
    text = path.encode(errors="xmlcharrefreplace").decode().replace("\\", "/")
    parts = (part for part in text.split("/") if part not in ("", "."))
    return unicodedata.normalize("NFC", "/".join(parts))


def _cause(error: Exception) -> str:
    """Our own words for the error. A library's would quote the file, which may name a patient."""
    if isinstance(error, OSError) and error.strerror:
        return f"It cannot be read: {error.strerror}."
    if isinstance(error, NotImplementedError):
        return "Its compression method is not supported. Pack it with Deflate."
    return "The archive is damaged or cut short here."
