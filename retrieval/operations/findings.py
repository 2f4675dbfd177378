from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    """One kind of fault that a check has met, ``count`` times."""

    what: str
    count: int
    repaired: bool = True
    #: The images that it concerns, where an admin has to act.
    images: list[int] = field(default_factory=list)
