"""Keeping, naming, sharing and deleting a query with all its steps."""

import re
from typing import Any

from django.db import connection, transaction
from django.db.models import BigIntegerField, Case, Exists, F, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from rest_framework import serializers

from retrieval.accounts.models import User
from retrieval.archive.models import Collection, Image
from retrieval.core.parsers import NameField
from retrieval.core.requests import id_in
from retrieval.core.versions import Description
from retrieval.search.models import Query, tomorrow

MOST_WORDS = 10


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

    shared_step = serializers.IntegerField(
        read_only=True, allow_null=True, help_text="The step from which it was last shared."
    )

    class Meta:
        model = Query
        fields = ["id", "name", "owner", "created", "expires", "kept", "shared_with", "shared_step"]
        read_only_fields = ["expires"]

    def update(self, query: Query, data: dict[str, Any]) -> Query:
        query.name = data.get("name", query.name)
        if data.get("kept", query.kept) != query.kept:
            query.expires = None if data["kept"] else tomorrow()
        if "shared_with" in data:
            query.shared_step = data["step"]
        with transaction.atomic():
            query.save(update_fields=["name", "expires", "shared_step"])
            if "shared_with" in data:
                query.shared_with.set(user for user in data["shared_with"] if user != query.owner)
        return query


def naming_of(root: Query) -> Description:
    return {"Its name": root.name, "Kept": root.kept}


def sharing_of(root: Query) -> Description:
    return {"Shared with": sorted(user.username for user in root.shared_with.all())}


def shut_out(root: Query, collection: str) -> list[User]:
    """The colleagues with whom a query is shared, but to whom that collection is closed."""

    def may_open(user: User) -> bool:
        request = HttpRequest()
        request.user = user
        return Collection.objects.visible_to(request).filter(name=collection).exists()

    return [user for user in root.shared_with.all() if not may_open(user)]


def listed(request: HttpRequest, words: str = "") -> QuerySet[Query]:
    """The first step of each query that a user may open: the kept ones, and then the newest.

    Each has ``opened``, the id of the step to show: for a colleague the one that was shared, and
    for its owner the newest. Its ``collection`` (a name) and its archive ``image`` (an id) are None
    unless they are open to the user. With ``words``, only the queries that match all are listed.
    """
    roots = Query.objects.visible_to(request).filter(root=None).defer("picture")
    searched = Collection.objects.visible_to(request).filter(name=OuterRef("named"))
    example = Image.objects.visible_to(request).filter(pk=OuterRef("first_image"))
    roots = roots.alias(
        named=KT("asked__options__collection"),
        first_image=Cast(KT("asked__examples__0__image"), BigIntegerField()),
    ).annotate(collection=Subquery(searched.values("name")), image=Subquery(example.values("pk")))
    for word in words.split()[:MOST_WORDS]:
        roots = roots.filter(_matching(word))
    steps = Query.objects.filter(Q(root=OuterRef("pk")) | Q(pk=OuterRef("pk"))).values("pk")
    newest = Subquery(steps.order_by("-pk")[:1])
    shared = Subquery(Query.objects.filter(pk=OuterRef("shared_step")).values("pk"))
    for_colleague = Case(When(owner=request.user.pk, then=None), default=shared)
    opened = Coalesce(for_colleague, newest, output_field=BigIntegerField())
    ordered = roots.annotate(opened=opened).order_by(F("expires").desc(nulls_first=True), "-pk")
    return ordered.select_related("owner").prefetch_related("shared_with")


def _matching(word: str) -> Q:
    """A word may be in the query's name, number, collection, colleagues or steps' captions."""
    pattern = re.escape(word)  # SQLite's LIKE ignores case only in ASCII.
    steps = Query.objects.filter(root=OuterRef("pk"), caption__iregex=pattern)
    shares = Query.shared_with.through.objects.filter(query=OuterRef("pk"))
    return (
        Q(name__iregex=pattern)
        | Q(pk=id_in(word) or 0)
        | Q(owner__username__iregex=pattern)
        | Q(collection__iregex=pattern)
        | Q(Exists(steps))
        | Q(Exists(shares.filter(user__username__iregex=pattern)))
    )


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
