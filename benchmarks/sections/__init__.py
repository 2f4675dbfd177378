"""Each module's ``rows(quick)`` measures one part of the table."""

from importlib import import_module

from benchmarks.measure import Row


def measured(name: str, quick: bool) -> list[Row]:
    return list(import_module(f"{__name__}.{name}").rows(quick))
