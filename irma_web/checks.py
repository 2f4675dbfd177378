"""Finds bad configuration before it does harm."""

import os
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core.checks import CheckMessage, Error
from django.core.checks import Warning as Caution


def check_configuration(**kwargs: Any) -> list[CheckMessage]:
    return [*_folders(), *_keys(), *_broker(), *_study_url(), *_proxy()]


def _folders() -> Iterator[CheckMessage]:
    data = settings.IRMA_DATA_DIR
    if os.name == "posix" and data.stat().st_mode & 0o007:
        yield Caution(
            "Other users of this computer can open the data folder.",
            hint=f"Run: chmod 700 {data}",
            id="irma.W001",
        )
    for root in settings.IRMA_IMPORT_ROOTS:
        if not root.is_dir():
            yield Caution(
                f"The import root {root} is not a folder.",
                hint=f"Mount it, or correct IRMA_IMPORT_ROOTS (separated by '{os.pathsep}').",
                id="irma.W002",
            )


def _keys() -> Iterator[CheckMessage]:
    for file, key in (
        ("secret.key", settings.SECRET_KEY),
        ("patient.key", settings.IRMA_PATIENT_KEY),
    ):
        if len(key) < 32:
            yield Error(
                f"{file} in the data folder is damaged.",
                hint="Restore it from a backup.",
                id="irma.E001",
            )


def _proxy() -> Iterator[CheckMessage]:
    networks = settings.IRMA_PROXY_ADDRESSES
    listed = networks and all(network.prefixlen for network in networks)
    if settings.IRMA_PROXY_USER_HEADER and not listed:
        yield Error(
            "IRMA_PROXY_USER_HEADER is set, but not the one proxy that may send it.",
            hint="Set IRMA_PROXY_ADDRESSES to the proxy's address, and to no others.",
            id="irma.E010",
        )


def _study_url() -> Iterator[CheckMessage]:
    url = settings.IRMA_STUDY_URL
    if url and not (url.startswith(("https://", "http://")) and "{study_uid}" in url):
        yield Error(
            "IRMA_STUDY_URL is not a web address with {study_uid} in it.",
            hint="Write it as https://viewer.example/viewer?StudyInstanceUIDs={study_uid}",
            id="irma.E020",
        )


def _broker() -> Iterator[CheckMessage]:
    if not settings.REDIS_URL:
        return
    if not settings.REDIS_URL.startswith(("redis://", "rediss://", "redis+socket://")):
        yield Error(
            "REDIS_URL is not the address of a Redis server.",
            hint="Write it as redis://HOST:6379/0, or unset it to run jobs without Redis.",
            id="irma.E002",
        )
