"""The stored steps of queries, and teaching sets. A result is computed anew whenever it is read."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from retrieval.accounts.roles import Role, has_role
from retrieval.archive.models import Image

LIFETIME = timedelta(days=1)
KEPT_FACTS = ("body_part", "view", "laterality", "study_date", "study_time")

#: ``{"image": id}`` of the archive, or ``{"upload": id}`` of the step that holds the picture.
Origin = dict[str, Any]
#: The JSON in which a step stores its ``Search``. ``new_spec`` lists the keys.
Spec = dict[str, Any]


def new_spec(options: Mapping[str, Any], **more: Any) -> Spec:
    """Examples are origins, ratings go by image id, and operands are specs."""
    return {
        "options": dict(options),
        "examples": [],
        "ratings": {},
        "operator": "",
        "operands": [],
    } | more


def parts(spec: Spec) -> Iterator[Spec]:
    """Its operands at any depth, and then the spec itself."""
    for operand in spec["operands"]:
        yield from parts(operand)
    yield spec


def origins(spec: Spec) -> list[Origin]:
    return [origin for part in parts(spec) for origin in part["examples"]]


def origin_of(source: "Query | Image") -> Origin:
    return {"image": source.pk} if isinstance(source, Image) else {"upload": None}


def with_uploads(spec: Spec, moved: Mapping[Any, int]) -> Spec:
    """A copy in which the uploads of some steps are held by other steps."""
    spec = deepcopy(spec)
    for origin in origins(spec):
        if "upload" in origin:
            origin["upload"] = moved.get(origin["upload"], origin["upload"])
    return spec


def tomorrow() -> datetime:
    return timezone.now() + LIFETIME


def _mine(request: HttpRequest) -> Q:
    """Queries of the command line have no owner, and are the admins'."""
    own = Q(owner=request.user.pk)
    return own | Q(owner=None) if has_role(request, Role.ADMIN) else own


class QueryQuerySet(models.QuerySet["Query"]):
    def expired(self) -> "QueryQuerySet":
        return self.filter(root=None, expires__lte=timezone.now())

    def owned_by(self, request: HttpRequest) -> "QueryQuerySet":
        return self._alive().filter(_mine(request))

    def visible_to(self, request: HttpRequest) -> "QueryQuerySet":
        """The steps of a user's own queries, and of those that are shared with them."""
        shared = Query.shared_with.through.objects.filter(user=request.user.pk).values("query")
        return self._alive().filter(_mine(request) | Q(pk__in=shared) | Q(root__in=shared))

    def _alive(self) -> "QueryQuerySet":
        now = timezone.now()
        return self.exclude(root=None, expires__lte=now).exclude(root__expires__lte=now)


class Query(models.Model):
    """A step in the history of a query. The first step, the root, stands for the whole.

    Of an upload, the file's name is not kept. Of its header, only a few facts are.
    """

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, "queries", null=True)
    root = models.ForeignKey("self", models.CASCADE, "later", null=True)
    #: The id of the step that this one refines.
    parent = models.BigIntegerField(null=True)
    #: A ``Spec``. An upload without an id is this step's own, so that one write stores both.
    asked = models.JSONField(default=dict)
    #: What the step changed, in words.
    caption = models.CharField(max_length=200, default="")
    created = models.DateTimeField(auto_now_add=True)

    # These fields are used only on the root.
    name = models.CharField(max_length=100, blank=True, default="")
    #: Null while the query is kept.
    expires = models.DateTimeField(null=True, default=tomorrow, db_index=True)
    shared_with = models.ManyToManyField(settings.AUTH_USER_MODEL, "shared_queries", blank=True)
    #: The id of the step that those colleagues are shown first.
    shared_step = models.BigIntegerField(null=True)

    # These are blank unless the step brought an upload.
    digest = models.CharField(max_length=64, blank=True)
    #: The keyed hash of the patient's id, as in the archive.
    patient = models.CharField(max_length=32, blank=True, default="")
    #: What its header says of ``KEPT_FACTS``, by which the patient's previous film is found.
    metadata = models.JSONField(default=dict)
    #: Null unless it was decoded coarsely. Then ``search.coarse`` finds its copies by this.
    coarse = models.JSONField(null=True)
    #: ROOT, as ``pipeline.encoding.pack`` writes it.
    picture = models.BinaryField()

    objects = QueryQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name or f"Query {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("query-result", args=[self.pk])

    @classmethod
    def begin(cls, source: "Query | Image", options: Mapping[str, Any], owner: Any) -> "Query":
        """The unsaved first step, from an unsaved upload or an image of the archive."""
        query = source if isinstance(source, Query) else cls()
        query.owner, query.caption = owner, "The first search"
        query.asked = new_spec(options, examples=[origin_of(source)])
        return query

    @property
    def spec(self) -> Spec:
        """``asked``, with this step's id given for its own upload."""
        return with_uploads(self.asked, {None: self.pk})

    @property
    def first_origin(self) -> Origin:
        return origins(self.spec)[0]

    @property
    def first(self) -> int:
        """The id of the root."""
        return self.root_id or self.pk

    @property
    def kept(self) -> bool:
        return self.expires is None


class TeachingSetQuerySet(models.QuerySet["TeachingSet"]):
    def visible_to(self, request: HttpRequest) -> "TeachingSetQuerySet":
        return self.filter(Q(owner=request.user.pk) | Q(shared=True))


class TeachingSet(models.Model):
    """Archive images that a user has collected."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, "teaching_sets")
    name = models.CharField(max_length=100)
    shared = models.BooleanField(
        default=False, help_text="Every colleague sees it, with the images that are open to them."
    )
    images = models.ManyToManyField(Image, "teaching_sets")

    objects = TeachingSetQuerySet.as_manager()

    class Meta:
        ordering = ["name", "pk"]
        constraints = [models.UniqueConstraint("owner", "name", name="each_set_name_once")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("teaching-set", args=[self.pk])

    @property
    def shown(self) -> list[int]:
        """The ids of the images that were fetched for one user as ``members``."""
        return [image.pk for image in vars(self)["members"]]
