"""Keeping, naming, sharing and deleting a query with all its steps."""

from typing import Any

from django.db import connection, transaction
from django.db.models import BigIntegerField, F, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from rest_framework import serializers

from retrieval.accounts.models import User
from retrieval.core.parsers import NameField
from retrieval.search.models import Query, tomorrow


class KeepingSerializer(serializers.ModelSerializer[Query]):
    """A query as a whole. Its id is that of its first step."""

    owner = serializers.CharField(read_only=True)
    kept = serializers.BooleanField(required=False, help_text="Otherwise it lasts for a day.")
    shared_with = NameField(
        "username",
        many=True,
        required=False,
        queryset=User.objects.filter(is_active=True),
        error_messages={"does_not_exist": "There is no user named {value}."},
        help_text="The colleagues who may open and refine it.",
    )

    class Meta:
        model = Query
        fields = ["id", "name", "owner", "created", "expires", "kept", "shared_with"]
        read_only_fields = ["expires"]

    def update(self, query: Query, data: dict[str, Any]) -> Query:
        query.name = data.get("name", query.name)
        if data.get("kept", query.kept) != query.kept:
            query.expires = None if data["kept"] else tomorrow()
        with transaction.atomic():
            query.save(update_fields=["name", "expires"])
            if "shared_with" in data:
                query.shared_with.set(user for user in data["shared_with"] if user != query.owner)
        return query


def listed(request: HttpRequest) -> QuerySet[Query]:
    """The first step of each query that a user may open: the kept ones, and then the newest.

    Each has ``latest``, the id of its newest step.
    """
    roots = Query.objects.visible_to(request).filter(root=None).defer("picture")
    newest = Query.objects.filter(root=OuterRef("pk")).order_by("-pk").values("pk")
    ordered = roots.order_by(F("expires").desc(nulls_first=True), "-pk")
    ordered = ordered.annotate(
        latest=Coalesce(Subquery(newest[:1]), "pk", output_field=BigIntegerField())
    )
    return ordered.select_related("owner").prefetch_related("shared_with")


def own_root(request: HttpRequest, step: int) -> Query:
    """The first step of one of the user's own queries. Raises Http404."""
    own = Query.objects.owned_by(request).defer("picture")
    return own.get(pk=get_object_or_404(own, pk=step).first)


def delete(root: Query) -> None:
    root.delete()
    transaction.on_commit(empty_log)


def delete_expired() -> None:
    while batch := list(Query.objects.expired().values_list("pk", flat=True)[:20]):
        Query.objects.filter(pk__in=batch).only("pk").delete()
    transaction.on_commit(empty_log)


def empty_log() -> None:
    """SQLite overwrites a deleted picture in the database, but its log still holds a copy.

    Emptying it blocks writers until all readers are done, so this gives up after 200 ms. The next
    sweep tries again.
    """
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            [timeout] = cursor.execute("PRAGMA busy_timeout").fetchone()
            cursor.execute("PRAGMA busy_timeout=200")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                cursor.execute(f"PRAGMA busy_timeout={timeout}")
