"""A query's history as the page shows it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from retrieval.search import saved_queries, steps
from retrieval.search.models import Query
from retrieval.search.refinement import address

#: How many of a user's other queries are offered for AND and OR.
OTHERS = 20


@dataclass(frozen=True)
class Line:
    step: Query
    number: int
    #: How many times its way from the root branches off.
    depth: int
    #: The number of the step that it refines, unless that is on the line above.
    after: int | None
    url: str


def history_of(request: HttpRequest, query: Query) -> dict[str, Any]:
    """Undo goes to the step before, and redo to the newest step that followed from this one."""
    if not query.pk:
        return {"owned": True}
    found = list(steps.history(query))
    children = defaultdict(list)
    numbers: dict[int | None, int] = {step.pk: number for number, step in enumerate(found, 1)}
    for step in found:  # A step is gone if its upload was erased with a patient's images.
        children[step.parent if step.parent in numbers else None].append(step)
    lines: dict[int | None, Line] = {}
    pending = [(step, 0) for step in reversed(children[None])]
    while pending:
        step, depth = pending.pop()
        after = numbers.get(step.parent) if step.parent != next(reversed(lines), None) else None
        lines[step.pk] = Line(step, numbers[step.pk], depth, after, address(request, step))
        # The newest continues the line, and those before it are branches.
        later = reversed(children[step.pk])
        pending += [(child, depth + bool(place)) for place, child in enumerate(later)]
    owned = query.owner_id in (request.user.pk, None)
    others = saved_queries.listed(request).filter(owner=request.user.pk).exclude(pk=query.first)
    return {
        "root": found[0],
        "owned": owned,
        "history": list(lines.values()),
        "undo": lines.get(query.parent),
        "redo": lines[children[query.pk][-1].pk] if children[query.pk] else None,
        "other_queries": others.prefetch_related(None)[:OTHERS] if owned else [],
    }
