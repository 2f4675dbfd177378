"""Which collection a request or a command means."""

from django.core.management import CommandParser
from django.http import Http404, HttpRequest

from features.errors import UserError
from retrieval.archive.models import DEFAULT_COLLECTION, Collection


class NoCollection(Http404):
    """Its message reaches the user, and is the same for a collection that is closed to them."""


def chosen_collection(
    request: HttpRequest, name: str | None = None
) -> tuple[Collection | None, list[Collection]]:
    """The collection of that name, by default `?collection=`, and all that the user may see.

    Without a name it is `default`, or else the first, with real images before synthetic ones.
    """
    name = request.GET.get("collection", "") if name is None else name
    visible = list(Collection.objects.visible_to(request))
    if not name:
        return min(visible, key=_preference, default=None), visible
    for collection in visible:
        if collection.name == name:
            return collection, visible
    raise NoCollection(f"There is no collection named {name}.")


def collection_of(request: HttpRequest, name: str | None = None) -> Collection:
    """The collection that ``chosen_collection`` gives. Raises Http404."""
    if collection := chosen_collection(request, name)[0]:
        return collection
    raise Http404("There is no collection yet. Import an archive first.")


def _preference(collection: Collection) -> tuple[bool, bool, bool]:
    return not collection.revision, collection.name != DEFAULT_COLLECTION, collection.synthetic


def add_collection_argument(parser: CommandParser) -> None:
    parser.add_argument(
        "--collection", default=DEFAULT_COLLECTION, metavar="C", help="default: %(default)s"
    )


def collection_named(name: str) -> Collection:
    if collection := Collection.objects.filter(name=name).first():
        return collection
    names = ", ".join(Collection.objects.values_list("name", flat=True))
    advice = (
        f"Choose one with --collection: {names}." if names else "Run irma import_archive first."
    )
    raise UserError(f"There is no collection named {name}. {advice}")
