"""Which collection a request means."""

from django.http import Http404, HttpRequest

from retrieval.archive.models import DEFAULT_COLLECTION, Collection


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
    raise Http404(f"There is no collection named {name}.")


def collection_of(request: HttpRequest, name: str | None = None) -> Collection:
    """The chosen one alone. Raises Http404."""
    if collection := chosen_collection(request, name)[0]:
        return collection
    raise Http404("There is no collection yet. Import an archive first.")


def _preference(collection: Collection) -> tuple[bool, bool, bool]:
    return not collection.revision, collection.name != DEFAULT_COLLECTION, collection.synthetic
