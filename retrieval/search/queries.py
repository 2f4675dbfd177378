"""What was asked: the examples and options of a search, checked and looked up for one user."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any

from django import forms
from django.conf import settings
from django.http import Http404, HttpRequest
from django.template.defaultfilters import filesizeformat
from django.urls import reverse
from rest_framework.exceptions import ValidationError

from features.codes import Level
from features.engine.executor import Model, Values
from features.engine.network import ROOT
from features.engine.types import Picture
from features.errors import UserError
from features.imaging import UnreadableImage
from retrieval.accounts.models import User
from retrieval.archive.collections import collection_of
from retrieval.archive.decoding import decode, decode_original
from retrieval.archive.identity import pseudonym
from retrieval.archive.models import Collection, Image
from retrieval.pipeline.encoding import pack, unpack
from retrieval.pipeline.experiments import Experiment, UnknownExperiment, current_default, find
from retrieval.search.coarse import traits_of
from retrieval.search.fields import sides_of
from retrieval.search.filters import FILTERS, Filter
from retrieval.search.forms import SearchOptions
from retrieval.search.models import KEPT_FACTS, Origin, Query, Spec, origins
from retrieval.search.serializers import refusal

OptionsSerializer = SearchOptions.serializer()
#: Making a serializer copies all its fields, which is slow, so this one checks every search.
_options = OptionsSerializer()


@dataclass
class Example:
    """A picture to search with: an upload, or an image of the archive."""

    source: Query | Image

    @property
    def in_archive(self) -> bool:
        return isinstance(self.source, Image)

    @property
    def image(self) -> Image | None:
        return self.source if isinstance(self.source, Image) else None

    @property
    def coarse(self) -> Query | None:
        """Its upload, if that was decoded coarsely."""
        return self.source if isinstance(self.source, Query) and self.source.coarse else None

    @property
    def picture_url(self) -> str:
        if isinstance(self.source, Image):
            return f"{reverse('picture', args=[self.source.pk])}?v={self.source.version}"
        return reverse("query-picture", args=[self.source.pk])

    @cached_property
    def picture(self) -> Picture:
        if isinstance(self.source, Image):
            return decode_original(self.source).pixels
        return unpack(bytes(self.source.picture))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, of the original or of ROOT."""
        if isinstance(self.source, Image):
            return self.source.width, self.source.height
        return self.picture.shape[1], self.picture.shape[0]

    def known(self, model: Model) -> Values:
        """What the executor starts from. Stored features spare an archive image its decoding."""
        if isinstance(self.source, Query):
            return {ROOT: self.picture}
        keys = {name: model.contexts[name].key for name in model.plan.stored}
        rows = self.source.features.filter(context__key__in=keys.values())
        stored = dict(rows.values_list("context__key", "value"))
        known = {name: unpack(bytes(stored[key])) for name, key in keys.items() if key in stored}
        whole = all(name in known for name in keys if model.plan[name].plain)
        return known if whole else known | {ROOT: self.picture}


def read_upload(file: IO[Any], owner: User | None) -> Query:
    """An unsaved query from a file. Raises UnreadableImage."""
    limit = settings.IRMA_MAX_UPLOAD_BYTES
    if file.seek(0, 2) > limit:
        size = filesizeformat(limit)
        raise UnreadableImage(f"The file is larger than {size} (IRMA_MAX_UPLOAD_BYTES).")
    file.seek(0)
    radiograph = decode(file.read())
    patient, picture = pseudonym(radiograph.patient), pack(radiograph.pixels)
    facts = {key: value for key, value in radiograph.metadata.items() if key in KEPT_FACTS}
    return Query(
        owner=owner,
        digest=radiograph.digest,
        patient=patient,
        metadata=facts,
        picture=picture,
        coarse=traits_of(radiograph),
    )


@dataclass(frozen=True)
class Search:
    """Ranks by the mean score of its examples and combined operands, refined by its ratings."""

    collection: Collection
    experiment: Experiment
    #: The checked values of ``SearchOptions``, as they are stored. Blank ones are left out.
    options: dict[str, Any] = field(default_factory=lambda: _options.run_validation({}))
    filters: list[Filter] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    #: From -1 to 1, by image id.
    ratings: dict[int, float] = field(default_factory=dict)
    #: "and" or "or", if there are operands.
    operator: str = ""
    operands: list["Search"] = field(default_factory=list)

    @classmethod
    def asked(cls, given: Mapping[str, Any], request: HttpRequest) -> "Search":
        """``read`` in the collection that is given. Raises Http404 unless the user may see it."""
        return cls.read(collection_of(request, given.get("collection", "")), given, request)

    @classmethod
    def read(
        cls, collection: Collection, given: Mapping[str, Any], request: HttpRequest | None
    ) -> "Search":
        """A search without examples. Blank options take their defaults. Raises ValidationError."""
        options = _filled(_options.run_validation(_filled(given)))
        try:
            named = options.get("experiment", "regions" if "box" in options else "")
            experiment = find(named, request) if named else current_default(collection)
        except UnknownExperiment as error:
            raise refusal("experiment", str(error)) from None
        if experiment.obstacle:
            raise refusal("experiment", experiment.obstacle)
        if "box" in options and not experiment.plan.by_region:
            raise refusal("box", f"The experiment {experiment.name} takes no box. Use regions.")
        if not (experiment.plan.by_region and options.get("turn")):
            options.pop("turn", None)  # The other experiments find the turn themselves.
        options |= {"collection": collection.name, "experiment": experiment.name}
        try:
            filters = [
                kind(collection, options) for kind in FILTERS if kind.options.keys() & options
            ]
        except forms.ValidationError as error:
            raise ValidationError(error.message_dict) from None
        return cls(collection, experiment, options, filters)

    @classmethod
    def stored(cls, query: Query, given: Mapping[str, Any], request: HttpRequest) -> "Search":
        """A step's search, under the options that are given and otherwise its own.

        Examples that are deleted or closed to this user are left out, unless one has the box.
        Raises ValidationError, and Http404 for a collection that is closed.
        """
        spec = with_options(query.spec, given)
        examples = examples_of(query, origins(spec), request)

        def read(part: Spec) -> Search:
            search = replace(
                cls.asked(part["options"], request),
                examples=[examples[key] for key in map(_key, part["examples"]) if key in examples],
                ratings={int(image): rating for image, rating in part["ratings"].items()},
                operator=part["operator"],
                operands=list(map(read, part["operands"])),
            )
            if search.box and _key(origins(part)[0]) not in examples:
                raise refusal("box", "Its image has been deleted, or is not open to you.")
            return search._checked()

        return read(spec)

    def of(self, example: Example) -> "Search":
        """The search for this one example, with the same options. Raises ValidationError."""
        return Search(
            self.collection, self.experiment, self.options, self.filters, [example]
        )._checked()

    @property
    def level(self) -> Level:
        return Level(self.options["level"])

    @property
    def box(self) -> list[float] | None:
        return sides_of(self.options["box"]) if "box" in self.options else None

    @property
    def same_patient(self) -> bool:
        return self.options.get("patient") == "same"

    @property
    def parts(self) -> list["Search"]:
        """Its operands at any depth and then itself, in the order of ``models.parts``."""
        return [*(part for operand in self.operands for part in operand.parts), self]

    @property
    def all_examples(self) -> list[Example]:
        """Those of its operands too, each once."""
        inner = [example for operand in self.operands for example in operand.all_examples]
        return list({id(example): example for example in inner + self.examples}.values())

    @property
    def draft_key(self) -> str:
        """Under this key the browser keeps ratings and ticks. All steps of a query share it."""
        first = self.all_examples[0]
        return f"{self.collection.pk} {'image' if first.in_archive else 'upload'} {first.source.pk}"

    @property
    def patients(self) -> list[str]:
        return [patient for each in self.all_examples if (patient := each.source.patient)]

    def _checked(self) -> "Search":
        """Raises ValidationError if it cannot have a result."""
        if not self.all_examples:
            raise refusal("example", "The image has been deleted, or is not open to you.")
        if any(each.collection != self.collection for each in self.operands):
            raise refusal("collection", "Only results from the same collection can be combined.")
        if self.operands and self.box != self.operands[0].box:
            raise refusal("box", "Combined results keep their boxes. Change it in an earlier step.")
        if self.same_patient and not self.patients:
            raise refusal("patient", "The example has no patient id.")
        return self


class NoQuery(UserError, Http404):
    """Its message reaches the user, and does not say whether somebody else has such a query."""

    status = 404


def stored(request: HttpRequest, pk: int) -> Query:
    """A step that the user may open. Raises NoQuery."""
    if query := Query.objects.visible_to(request).filter(pk=pk).first():
        return query
    raise NoQuery(
        "This query has expired, was deleted, or is not shared with you. "
        "A query that is not kept expires after a day."
    )


def options_in(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options among the values of a query string or a form."""
    return {name: given[name] for name in SearchOptions.base_fields if name in given}


def with_options(spec: Spec, given: Mapping[str, Any]) -> Spec:
    """The spec with some options replaced. A blank one returns to its default."""
    options, collection = spec["options"] | options_in(given), spec["options"]["collection"]
    options["collection"] = options["collection"] or collection
    if options["collection"] != collection and "category" not in given:
        options |= {"category": "", "above": ""}  # A category belongs to one collection.
    if options["collection"] != collection and "about" not in given:
        options["about"] = ""
    return spec | {"options": options}


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in ("", None)}


def _key(origin: Origin) -> tuple[tuple[str, str], ...]:
    return tuple((name, str(origin[name])) for name in sorted(origin))


def examples_of(query: Query, wanted: list[Origin], request: HttpRequest) -> dict[Any, Example]:
    """Those of the wanted examples that still exist and are open to the user."""

    def named(kind: str) -> set[int]:
        return {origin[kind] for origin in wanted if kind in origin}

    images = Image.objects.visible_to(request).in_bulk(named("image")) if named("image") else {}
    uploads = Query.objects.in_bulk(named("upload") - {query.pk}) | {query.pk: query}
    sources = {
        _key(origin): images.get(origin["image"])
        if "image" in origin
        else uploads.get(origin["upload"])
        for origin in wanted
    }
    return {key: Example(source) for key, source in sources.items() if source}
