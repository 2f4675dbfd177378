"""Users' networks, kept as versions that never change."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from features.engine import checks
from features.engine.network import Network
from retrieval.accounts.models import User
from retrieval.accounts.roles import Role, has_role
from retrieval.pipeline import models


def read_network(data: Any) -> Network:
    """Raises NetworkError unless the data has a network's shape and is within the limit."""
    return checks.read_network(data, settings.IRMA_MAX_NODES)


def save_network(
    name: str, network: Network, author: User | None, layout: Any = None
) -> models.Network:
    """The author's next version of that name, or the last one if nothing differs from it.

    Raises NetworkError unless the network can run.
    """
    checks.check_name(name, "a network")
    checks.check(read_network(network.as_dict()))
    network = checks.typed(network)
    positions = checks.read_layout(layout or {}, network)
    with transaction.atomic():
        versions = models.Network.objects.filter(name=name, author=author)
        last = versions.order_by("version").last()
        if last and last.definition == network.as_dict() and positions in ({}, last.layout):
            return last
        return versions.create(
            name=name,
            author=author,
            version=last.version + 1 if last else 1,
            definition=network.as_dict(),
            layout=positions,
        )


def visible_networks(request: HttpRequest) -> QuerySet[models.Network]:
    """A developer sees their own versions and those of experiments they see; an admin all."""
    rows = models.Network.objects.select_related("author").order_by("name", "author", "-version")
    if has_role(request, Role.ADMIN):
        return rows
    own = Q(author=request.user.pk)
    bound = models.Experiment.objects.filter(own | Q(published=True)).values("network")
    return rows.filter(own | Q(pk__in=bound))
