from datetime import timedelta

from django.conf import settings
from django.db import models
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from retrieval.accounts.roles import Role, has_role

LIFETIME = timedelta(days=1)


class QueryQuerySet(models.QuerySet["Query"]):
    def expired(self) -> "QueryQuerySet":
        return self.filter(created__lt=timezone.now() - LIFETIME)

    def visible_to(self, request: HttpRequest) -> "QueryQuerySet":
        """A user's own. Those of the command line have no owner, and are the admins'."""
        own = models.Q(owner=request.user.pk)
        if has_role(request, Role.ADMIN):
            own |= models.Q(owner=None)
        return self.filter(own, created__gte=timezone.now() - LIFETIME)


class Query(models.Model):
    """An uploaded picture. Neither its file's name nor its header is kept."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, "queries", null=True)
    digest = models.CharField(max_length=64)
    created = models.DateTimeField(auto_now_add=True, db_index=True)
    #: ROOT, as ``pipeline.encoding.pack`` writes it.
    picture = models.BinaryField()

    objects = QueryQuerySet.as_manager()

    def __str__(self) -> str:
        return f"query {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("query-result", args=[self.pk])
