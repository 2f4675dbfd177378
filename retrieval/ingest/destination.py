"""The collection that an import goes into. Once it is known, renaming it changes nothing."""

from dataclasses import replace

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from retrieval.archive.models import Collection
from retrieval.ingest.models import Binding, Import
from retrieval.ingest.options import ImportOptions, Refused


def existing(options: ImportOptions) -> Collection | None:
    """The collection that the options mean, or None if it has yet to be made. Raises Refused."""
    name = options.collection
    if options.collection_id:
        if chosen := Collection.objects.filter(pk=options.collection_id).first():
            return chosen
        raise Refused(f"The collection {name} has been deleted.")
    named = Collection.objects.filter(name=name).first()
    bindings = Binding.objects.filter(source=options.source, name=name)
    if not options.from_pacs or not (binding := bindings.first()):
        return named
    if bound := Collection.objects.filter(pk=binding.collection_id or 0).first():
        return bound
    if named and named.open:
        raise Refused(
            f"Its collection has been deleted, and the one that is now called {name} is open to "
            "everyone. Restrict that one, or name another in IRMA_PACS_FILE."
        )
    return named


def pinned(options: ImportOptions) -> ImportOptions:
    """The options with their collection's id, if it exists. Raises Refused."""
    collection = existing(options)
    return replace(options, collection_id=collection.pk) if collection else options


def bind(source: str, collection: Collection) -> None:
    """Makes a PACS source that names this collection follow it, unless it follows another."""
    Binding.objects.get_or_create({"collection": collection}, source=source, name=collection.name)


def check_destination(options: ImportOptions) -> None:
    """Raises Refused. An import never changes who sees a collection that exists."""
    try:
        Collection._meta.get_field("name").clean(options.collection, None)
    except ValidationError:
        raise Refused("A collection's name has up to 50 letters, digits, - and _.") from None
    groups = set(options.groups)
    if missing := groups - set(Group.objects.values_list("name", flat=True)):
        raise Refused(f"There is no group {min(missing)}. Add it under Manage, Users, Groups.")
    if not (collection := existing(options)):
        if not (groups or options.from_pacs):
            _check_not_renamed(options.collection)
        return
    if collection.synthetic != options.synthetic:
        kind = "synthetic" if collection.synthetic else "real"
        raise Refused(f"The collection {collection} is for {kind} images.")
    if groups and (collection.open or groups != {group.name for group in collection.groups.all()}):
        raise Refused(
            f"The collection {collection} exists, and others than these groups see it or these do "
            "not. Change that under Manage, Collections, or import into a new one."
        )


def _check_not_renamed(name: str) -> None:
    """A script that still has a restricted collection's old name must not make an open one."""
    if earlier := Import.objects.filter(chosen__collection=name, collection__open=False).first():
        raise Refused(
            f"The restricted collection {name} is now called {earlier.collection}. Import into "
            f"that, or first add a collection {name} under Manage, Collections."
        )


@transaction.atomic
def destination(options: ImportOptions) -> Collection:
    """Makes the collection if it is new. Raises Refused."""
    check_destination(options)
    if not (collection := existing(options)):
        closed = options.groups or options.from_pacs
        collection, new = Collection.objects.get_or_create(
            {"open": not closed, "synthetic": options.synthetic}, name=options.collection
        )
        if not new:  # Another process has just made it, perhaps for other groups.
            return destination(options)
        collection.groups.set(Group.objects.filter(name__in=options.groups))
    if options.from_pacs:
        Binding.objects.update_or_create(
            {"collection": collection}, source=options.source, name=options.collection
        )
    return collection
