"""Reads stored contexts back, whatever has become of their methods."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from features.engine.contexts import Context
from retrieval.pipeline import models

_ANCESTORS = """
WITH RECURSIVE found(id) AS (
    SELECT * FROM ({start}) AS start
    UNION SELECT source_id FROM {inputs} JOIN found ON context_id = found.id
) SELECT id FROM found
"""


@dataclass(frozen=True)
class Stored:
    """Contexts and the ids of their rows, by key, each after its inputs."""

    contexts: dict[str, Context]
    ids: dict[str, int]

    @classmethod
    def of(cls, rows: QuerySet[models.Context]) -> "Stored":
        """These contexts and all that they come from, in two queries."""
        start, parameters = rows.values("pk").query.sql_with_params()
        sql = _ANCESTORS.format(start=start, inputs=models.Input._meta.db_table)
        found = RawSQL(sql, parameters)
        ordered = list(models.Context.objects.filter(pk__in=found).order_by("pk"))
        sources = defaultdict(list)
        for link in models.Input.objects.filter(context__in=found).order_by("pk"):
            sources[link.context_id].append(link)
        made: dict[int, Context] = {}
        for row in ordered:
            inputs = {link.port: made[link.source_id] for link in sources[row.pk]}
            made[row.pk] = Context(
                row.method, row.type, row.name, row.version, row.settings, inputs, row.salt
            )
            # A database may respell a number in the settings, which would change the hash.
            vars(made[row.pk])["key"] = row.key
        return cls({c.key: c for c in made.values()}, {c.key: pk for pk, c in made.items()})

    def following(self, contexts: Iterable[Context]) -> set[str]:
        """The keys of these contexts and of all that is derived from them."""
        keys = {context.key for context in contexts}
        for key, context in self.contexts.items():
            if any(source.key in keys for source in context.inputs.values()):
                keys.add(key)
        return keys

    @classmethod
    def with_keys(cls, keys: Iterable[str]) -> "Stored":
        # The second condition keeps the query valid for no keys at all.
        return cls.of(models.Context.objects.filter(Q(key__in=list(keys)) | Q(key="")))
