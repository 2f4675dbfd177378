"""Starts an export, for the page, the API and the command."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.urls import reverse

from features.errors import UserError
from retrieval.accounts import audit
from retrieval.accounts.models import User
from retrieval.archive.identity import LOOKUPS
from retrieval.archive.models import Image
from retrieval.cases.models import Cohort
from retrieval.core.batching import chunks
from retrieval.core.options import Number, Options, Switch
from retrieval.jobs.runner import submit

WARNING = (
    "A radiograph can identify its patient, even without a name or a date, and text in the "
    "pixels stays unless it is masked. Treat this export as personal data."
)
NOTHING = "There is no image to export. Held images stay out."
#: The comment of every cohort's ZIP.
MARK = b"IRMA cohort"


class CohortOptions(Options):
    test_percent = Number(
        "Test split, in %",
        "draw a new split by patient, with this share of the images for testing",
        metavar="P",
        min_value=0,
        max_value=100,
    )
    development_percent = Number(
        "Development split, in %",
        "likewise, for development; the rest is for training",
        metavar="P",
        min_value=0,
        max_value=100,
    )
    notes = Switch("Include the notes", "include the notes, which may hold names and real dates")


def percents(options: Mapping[str, Any]) -> dict[str, int]:
    """The share of each split, or nothing if no new split is wanted. Raises UserError."""
    shares = {name: options.get(f"{name}_percent") or 0 for name in ("test", "development")}
    if (taken := sum(shares.values())) > 100:
        raise UserError("The test and development splits add up to more than 100 %.")
    shares["train"] = 100 - taken
    return {name: share for name, share in shares.items() if share} if taken else {}


def open_images(ids: Sequence[int]) -> list[QuerySet[Image]]:
    """Those that are neither held nor deleted, in batches."""
    return [Image.objects.filter(pk__in=some, held=False) for some in chunks(ids, LOOKUPS)]


def start(ids: Sequence[int], given: Mapping[str, Any], request: HttpRequest | None) -> Cohort:
    """Queues the job. The caller has checked the role, and that the user sees these images."""
    options = {name: given.get(name) for name in CohortOptions.declared()}
    options["notes"] = bool(options["notes"])
    percents(options)
    homes = dict(row for some in open_images(ids) for row in some.values_list("pk", "collection"))
    if not homes:
        raise UserError(NOTHING)
    owner = request.user if request and isinstance(request.user, User) else None
    with transaction.atomic():
        cohort = Cohort.objects.create(owner=owner, options=options, images=len(homes))
        cohort.collections.set(set(homes.values()))
        first, *others = cohort.collections.all()
        cohort.job = submit(
            "export cohort",
            {"cohort": str(cohort.key), "images": sorted(homes)},
            title=f"Exporting {len(homes):,} image{pluralize(len(homes))}",
            owner=owner,
            collection=first if owner and not others else None,
            link=reverse("cohorts"),
        )
        cohort.save(update_fields=["job"])
        audit.record(
            request, "export", cohort=cohort.pk, notes=options["notes"], images=sorted(homes)
        )
    return cohort
