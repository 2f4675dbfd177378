"""The coarser levels that a report's classes can be folded up to."""

from collections.abc import Iterable
from dataclasses import dataclass

from features.codes import AXES, Level, parse_code
from retrieval.archive.categories import class_of


@dataclass(frozen=True)
class Fold:
    """From the classes at ``start`` to those at ``level``, cut to ``depth`` characters if not 0."""

    start: Level
    level: Level
    depth: int = 0

    @property
    def key(self) -> str:
        return f"{self.level}-{self.depth}" if self.depth else str(self.level)

    @property
    def title(self) -> str:
        return f"{self.level}, depth {self.depth}" if self.depth else str(self.level)

    def folded(self, name: str) -> str:
        """A class that has none at the level stays as it is."""
        value = name if self.level is self.start else class_of(name, self.level)
        return name if value is None else value[: self.depth or None]

    def group(self, name: str) -> str:
        """The block of the confusion matrix that a folded class belongs to."""
        if self.level is Level.LABEL:
            in_tree = parse_code(name) or "/" in name
            return (class_of(name, Level.REGION) or "") if in_tree else ""
        return name[:1] if self.level in AXES and self.depth != 1 else ""

    def order(self, name: str) -> tuple[str, list[str], str]:
        """Puts neighbouring body parts and views side by side."""
        axes = name.split("-")[2::-1] if parse_code(name) else []
        return self.group(name), axes, name.casefold()


def folds(start: Level, names: Iterable[str]) -> dict[str, Fold]:
    """The run's own level, and each one that its classes can be folded to, by key."""
    found = [Fold(start, start)]
    if start is Level.LABEL:
        found.append(Fold(start, Level.REGION))
    coded = start is Level.LABEL and any(map(parse_code, names))
    for axis, width in AXES.items():
        if coded:
            found.append(Fold(start, axis))
        if coded or start is axis:
            found += [Fold(start, axis, depth) for depth in range(width - 1, 0, -1)]
    return {fold.key: fold for fold in found}
