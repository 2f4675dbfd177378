"""The collection that an import goes into."""

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from retrieval.archive.models import Collection
from retrieval.ingest.options import Options, Refused


def check_destination(options: Options) -> None:
    """Raises Refused. An import never changes who sees a collection that exists."""
    name, groups = options.collection, set(options.groups)
    try:
        Collection._meta.get_field("name").clean(name, None)
    except ValidationError:
        raise Refused("A collection's name has up to 50 letters, digits, - and _.") from None
    if missing := groups - set(Group.objects.values_list("name", flat=True)):
        raise Refused(f"There is no group {min(missing)}. Add it under Admin, Groups.")
    if not (collection := Collection.objects.filter(name=name).first()):
        return
    if collection.synthetic != options.synthetic:
        kind = "synthetic" if collection.synthetic else "real"
        raise Refused(f"The collection {name} is for {kind} images.")
    if groups and (collection.open or groups != {group.name for group in collection.groups.all()}):
        raise Refused(
            f"The collection {name} exists, and others than these groups see it or these do not. "
            "Change that under Admin, Collections, or import into a new one."
        )


@transaction.atomic
def destination(options: Options) -> Collection:
    check_destination(options)
    closed = options.groups or options.from_pacs
    collection, new = Collection.objects.get_or_create(
        {"open": not closed, "synthetic": options.synthetic}, name=options.collection
    )
    if new:
        collection.groups.set(Group.objects.filter(name__in=options.groups))
    return collection
