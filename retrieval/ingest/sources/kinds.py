"""What a file in an archive is taken for, before it is read."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from itertools import groupby
from pathlib import PurePosixPath


class Kind(Enum):
    JUNK = auto()
    TABLE = auto()
    DOCUMENT = auto()
    ARCHIVE = auto()
    IMAGE = auto()


_PACKED = r"(\.tar)?\.(zip|tar|tgz|tbz2|txz|gz|bz2|xz|zst|7z|rar)"
#: In the path of a file, the extension of an archive that it lies in.
INNER_ARCHIVE = re.compile(rf"{_PACKED}(?=/)", re.IGNORECASE)
PATTERNS = {
    Kind.JUNK: r"(^|/)(\.(?!\./)|(__MACOSX|@eaDir|\$RECYCLE\.BIN|System Volume Information)/|~\$)"
    r"|(^|/)(Thumbs\.db|desktop\.ini|DICOMDIR|LOCKFILE|VERSION|Icon\r)$"
    r"|(^|/)(README|LICEN[CS]E|COPYING|(MD5|SHA\d*|CHECK)SUMS?)([-_ ]\w+)?(\.(txt|md|rst))?$",
    Kind.TABLE: r"\.((csv|tsv|txt)(\.(gz|bz2|xz))?|json\.gz|xlsx|xlsm|xls|ods)$",
    Kind.DOCUMENT: r"\.(md|rst|pdf|docx?|rtf|html?|css|js|json|xml|ya?ml|ini|inf|log|exe|dll|py)$"
    r"|\.(chm|cfg|config|manifest|ico|jar|msi|bat|sh|xslt?)$",
    Kind.ARCHIVE: rf"{_PACKED}$",
}
_COMPILED = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in PATTERNS.items()}

# PNG, JPEG, TIFF, BMP, PGM, WebP and JPEG 2000. Any other image is DICOM.
PICTURE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8|II[*+]\0|MM\0[*+]|BM|P[1-6]\s|RIFF|\0\0\0\x0cjP|\xff\x4f"
)
#: Enough to tell the format, and to reach the UID of a DICOM image.
HEAD_BYTES = 4096


@lru_cache(1)  # The walk asks, and then whoever takes the file.
def kind_of(path: str) -> Kind:
    """Whatever is not known to be something else is tried as an image, and told by content."""
    return next((kind for kind, pattern in _COMPILED.items() if pattern.search(path)), Kind.IMAGE)


def is_misnamed_image(head: bytes) -> bool:
    """Only by signatures that no text or document starts with."""
    return head.startswith((b"\x89PNG", b"\xff\xd8\xff")) or head[128:132] == b"DICM"


def is_plain_picture(head: bytes) -> bool:
    """A DICOM file's preamble may be a TIFF header, so its mark is looked for too."""
    return bool(PICTURE_SIGNATURE.match(head)) and head[128:132] != b"DICM"


# What a disc has in its top folder. IHE_PDI holds the previews for a browser.
_SIGN = re.compile(
    r"(?:^|/)(DICOMDIR$|AUTORUN\.INF$|IHE_PDI(?=/)|DICOM(?=/)|INDEX\.HTML?$|[^/]*VIEWER[^/]*)",
    re.IGNORECASE,
)
_SURE_SIGNS = {"DICOMDIR", "AUTORUN.INF", "IHE_PDI"}


class Discs:
    def __init__(self) -> None:
        self._signs: defaultdict[PurePosixPath, set[str]] = defaultdict(set)

    def note(self, path: str) -> None:
        for found in _SIGN.finditer(path):
            self._signs[PurePosixPath(path[: found.start()])].add(found[1].upper())

    def folders(self) -> set[PurePosixPath]:
        """One sign is too little: a DICOMDIR is left lying about in many a collection."""
        return {
            folder
            for folder, signs in self._signs.items()
            if len(signs) > 1 and signs & _SURE_SIGNS
        }


def wrapping_folders(paths: Iterable[str]) -> list[str]:
    """The folders that all the files lie in."""
    shared = None
    for folder, _ in groupby(path.rpartition("/")[0] for path in paths):
        if shared is None:
            shared = folder
        elif not folder.startswith(f"{shared}/"):
            shared = posixpath.commonpath([shared, folder])
        if not shared:
            break
    return shared.split("/") if shared else []
