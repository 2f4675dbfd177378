"""Finds patients' discs in a source, whose previews and viewer are no radiographs."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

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
