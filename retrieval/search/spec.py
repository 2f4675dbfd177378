"""What a step of a query asks, as plain data. Its result is computed anew whenever it is read."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

#: ``{"image": id}`` of the archive, or ``{"upload": id}`` of the step that holds the picture.
Origin = dict[str, Any]


@dataclass(frozen=True)
class QuerySpec:
    """The mean score of the examples and of the combined operands, refined by the ratings."""

    options: dict[str, Any]
    examples: list[Origin] = field(default_factory=list)
    #: From -1 to 1, by image id.
    ratings: dict[str, float] = field(default_factory=dict)
    #: "and" or "or", if there are operands.
    operator: str = ""
    operands: list["QuerySpec"] = field(default_factory=list)

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> "QuerySpec":
        return cls(**{**data, "operands": list(map(cls.of, data["operands"]))})

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def parts(self) -> Iterator["QuerySpec"]:
        """Its operands at any depth, and then itself."""
        for operand in self.operands:
            yield from operand.parts()
        yield self

    @property
    def origins(self) -> list[Origin]:
        return [origin for part in self.parts() for origin in part.examples]

    def with_uploads(self, moved: Mapping[Any, int]) -> "QuerySpec":
        """The same, with the uploads of some steps now held by others."""
        examples = [
            origin | {"upload": moved.get(origin["upload"], origin["upload"])}
            if "upload" in origin
            else origin
            for origin in self.examples
        ]
        operands = [operand.with_uploads(moved) for operand in self.operands]
        return replace(self, examples=examples, operands=operands)
