"""Stored networks and experiments as documents, and their way into and out of XML files."""

from typing import IO

from django.conf import settings
from django.db import transaction
from django.http import HttpRequest

from features.engine.network import Network, NetworkError
from features.engine.xml_format import Document
from features.engine.xml_import import MAX_BYTES, read_document
from features.experiments import experiments
from retrieval.accounts.models import User
from retrieval.pipeline import models
from retrieval.pipeline.experiments import find, save_experiment, saved_experiments
from retrieval.pipeline.networks import save_network


def network_document(row: models.Network) -> Document:
    return Document(row.name, Network(**row.definition), row.layout)


def experiment_document(name: str, request: HttpRequest | None = None) -> Document:
    """Raises UnknownExperiment."""
    row = None if name in experiments() else saved_experiments(request).filter(name=name).first()
    if row is None:
        return Document(name, find(name, request).network, settings={})
    network = Network(**row.network.definition)
    return Document(name, network, row.network.layout, row.settings, row.description)


def bound(document: Document) -> Network:
    """The network with its settings. Without them where a method has gone, so it can be mended."""
    drawn = document.network
    try:
        network = drawn.bind(document.settings or {})
    except NetworkError:
        return drawn
    # The classifier that binding adds is shown only if a setting has changed it.
    own = Network(
        {name: network.nodes[name] for name in drawn.nodes}, drawn.outputs, drawn.description
    )
    return own if own.completed() == network else network


def import_file(
    file: IO[bytes], author: User | None, name: str = ""
) -> models.Network | models.Experiment:
    """Save what an XML file holds, under its own name or ``name``. Raises NetworkError.

    A network becomes the next version of its name. An experiment never replaces another.
    """
    document = read_document(file.read(MAX_BYTES + 1), settings.IRMA_MAX_NODES)
    name = name or document.name
    with transaction.atomic():
        network = save_network(name, document.network, author, document.layout)
        if document.settings is None:
            return network
        if models.Experiment.objects.filter(name=name).exists():
            raise NetworkError(f"There is an experiment named {name}. Choose another name.")
        return save_experiment(name, network, document.settings, author, document.description)
