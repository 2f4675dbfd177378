"""What the commands that work on a collection share."""

from django.core.management import CommandError, CommandParser

from retrieval.archive.models import DEFAULT_COLLECTION, Collection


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
    raise CommandError(f"There is no collection named {name}. {advice}")
