"""Checks and downloads the encoder that an admin chooses for a collection."""

from features.errors import UserError
from retrieval.accounts.models import User
from retrieval.jobs.models import Job
from retrieval.jobs.runner import submit

#: The experiment that a collection's encoder is put into.
WITH_ENCODER = "best"


def check_encoder(encoder: str, default_experiment: str) -> None:
    """Raises UserError unless a collection with this default experiment can use the encoder."""
    from features.encoder import check  # It would add NumPy to every start-up.

    if default_experiment not in ("", WITH_ENCODER):
        raise UserError(
            f"The collection is searched with {default_experiment}, which would not use this "
            "encoder. Empty its default experiment first."
        )
    check(encoder)


def download_key(encoder: str) -> str:
    return f"download the encoder {encoder}"


def submit_encoder(encoder: str, admin: User | None = None) -> Job:
    title, key = f"Downloading the encoder {encoder}", download_key(encoder)
    return submit("download-encoder", {"name": encoder}, title=title, owner=admin, key=key)
