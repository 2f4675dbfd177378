"""The sources that the operator has listed in the file that IRMA_PACS_FILE names.

No message quotes a value from that file, which holds passwords.
"""

import os
import re
import ssl
import tomllib
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, get_origin

from django.conf import settings
from django.core.checks import CheckMessage, Error
from django.db.models.signals import pre_save
from django.dispatch import receiver

from features.errors import UserError
from retrieval.ingest.signals import removes_files

if TYPE_CHECKING:  # This module is loaded before the models are.
    from retrieval.archive.models import Collection

_NAME = r"[\w-]{1,50}"
_AE_TITLE = r"(?! )[ -\[\]-~]{1,16}(?<! )"
_HOST = r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*"
_TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list"}


class BadConfiguration(UserError):
    """IRMA_PACS_FILE cannot be used, or lacks the source that was asked for."""

    status = 409


def _require(condition: object, message: str) -> None:
    if not condition:
        raise BadConfiguration(message)


@dataclass(frozen=True, kw_only=True)
class Source:
    kind: ClassVar[str]
    #: Its table in the file, such as "servers.archive".
    key: str
    #: As the file names it. The source follows that collection when it is renamed.
    collection: str = "pacs"

    def __post_init__(self) -> None:
        _require(re.fullmatch(_NAME, self.collection), "collection takes letters, digits, - and _.")

    @property
    def name(self) -> str:
        return self.key.partition(".")[2]

    @property
    def destination(self) -> "Collection | None":
        """The collection that its images go into, whatever it is called now, if there is one."""
        from retrieval.ingest.destination import existing
        from retrieval.ingest.options import ImportOptions, Refused

        try:
            return existing(ImportOptions(self.key, self.collection, from_pacs=True))
        except Refused:
            return None

    @property
    def address(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


@dataclass(frozen=True, kw_only=True)
class NetworkSource(Source):
    #: The authorities whose certificates the other side may show. All three files are PEM.
    ca_file: str = ""
    #: IRMA's own certificate, and its key unless that is in the same file.
    certificate_file: str = ""
    key_file: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(self.certificate_file or not self.key_file, "key_file needs certificate_file.")

    def _require_tls(self, tls: bool) -> None:
        given = self.ca_file or self.certificate_file
        _require(tls or not given, "Certificates are used only with tls = true.")

    def tls_context(self, listening: bool = False) -> ssl.SSLContext:
        """TLS 1.2 or later. A listener with ``ca_file`` requires a certificate of each caller."""
        purpose = ssl.Purpose.CLIENT_AUTH if listening else ssl.Purpose.SERVER_AUTH
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca_file or None)
        except OSError:
            raise BadConfiguration(f"The ca_file of [{self.key}] cannot be read as PEM.") from None
        if listening and self.ca_file:
            context.verify_mode = ssl.CERT_REQUIRED
        try:
            if self.certificate_file:  # Without a password, OpenSSL would ask on the terminal.
                context.load_cert_chain(self.certificate_file, self.key_file or None, password="")
        except OSError:
            raise BadConfiguration(
                f"The certificate_file and key_file of [{self.key}] must be readable PEM files "
                "that belong together, and the key must have no password."
            ) from None
        return context


@dataclass(frozen=True, kw_only=True)
class Receiver(NetworkSource):
    kind = "DICOM receiver"
    #: Each is "TITLE@ADDRESS" or "TITLE@NETWORK".
    callers: list[str]
    host: str = "127.0.0.1"
    port: int = 11112
    title: str = "IRMA"
    tls: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(0 <= self.port <= 65535, "port must be from 0 to 65535.")
        _require(re.fullmatch(_AE_TITLE, self.title), "title has 1 to 16 ASCII characters.")
        _require(self.allowed, "callers is empty, so nobody could send.")
        _require(self.certificate_file or not self.tls, "tls needs certificate_file.")
        self._require_tls(self.tls)

    @property
    def address(self) -> str:
        return f"{self.title} on {self.host}, port {self.port}{', TLS' if self.tls else ''}"

    @property
    def allowed(self) -> list[tuple[str, IPv4Network | IPv6Network]]:
        return [_caller(str(text)) for text in self.callers]


def _caller(text: str) -> tuple[str, IPv4Network | IPv6Network]:
    title, _, address = text.rpartition("@")
    advice = 'Write each caller as its AE title and IP address or network: "PACS@10.0.0.5".'
    try:
        network = ip_network(address)
    except ValueError:
        raise BadConfiguration(advice) from None
    _require(re.fullmatch(_AE_TITLE, title) and network.prefixlen, advice)
    return title, network


@dataclass(frozen=True, kw_only=True)
class Server(NetworkSource):
    """A PACS that IRMA searches and fetches from."""

    kind = "server"


@dataclass(frozen=True, kw_only=True)
class WebServer(Server):
    kind = "DICOMweb server"
    url: str
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)
    page_size: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(
            re.fullmatch(r"https?://[^/@?#:\s]+(:\d{1,5})?(/[^?#\s]*)?", self.url),
            "Write url as https://HOST/PATH, without a password or a query.",
        )
        _require(not (self.token and self.user), "Give either token, or user and password.")
        _require(self.user or not self.password, "password needs user.")
        _require(re.fullmatch(r"[!-~]*", self.token), "token takes ASCII without blanks.")
        _require(self.page_size > 0, "page_size must be above zero.")
        secure = self.url.startswith("https:")
        _require(secure or not self.certificate_file, "certificate_file needs an https url.")

    @property
    def address(self) -> str:
        return self.url


@dataclass(frozen=True, kw_only=True)
class DimseServer(Server):
    kind = "DICOM server"
    host: str
    port: int = 104
    title: str
    calling_title: str = "IRMA"
    tls: bool = False
    retrieve: str = "get"
    #: C-MOVE's destination. It is not the receiver, which would put a link's film in the archive.
    move_title: str = "IRMA_FETCH"
    move_host: str = "0.0.0.0"
    move_port: int = 11113
    #: The address or network that sends the images, if it is not ``host``.
    move_from: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in "host", "move_host":
            host = re.fullmatch(_HOST, getattr(self, name))
            _require(host, f"{name} is a host name or an IP address, without a port.")
        for name in "port", "move_port":
            _require(0 < getattr(self, name) <= 65535, f"{name} must be from 1 to 65535.")
        for name in "title", "calling_title", "move_title":
            title = getattr(self, name)
            _require(re.fullmatch(_AE_TITLE, title), f"{name} has 1 to 16 ASCII characters.")
        _require(self.retrieve in ("get", "move"), 'retrieve is "get" or "move".')
        try:
            ip_network(self.move_from or "::")
        except ValueError:
            raise BadConfiguration("move_from is an IP address or a network.") from None
        self._require_tls(self.tls)
        if self.tls and self.retrieve == "move":
            both = self.ca_file and self.certificate_file
            _require(both, "C-MOVE over TLS needs ca_file and certificate_file.")

    @property
    def address(self) -> str:
        how = f"C-{self.retrieve.upper()}{' over TLS' if self.tls else ''}"
        return f"{self.title} on {self.host}, port {self.port}, by {how}"


@dataclass(frozen=True, kw_only=True)
class Folder(Source):
    kind = "Watched folder"
    path: str
    #: A file counts as complete when it has not changed for this long.
    settle_seconds: int = 10
    remove: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(Path(self.path).is_absolute(), "path must be absolute.")
        # Links are followed only in ``named``, or a stalled share would block every other source.
        _require_apart(Path(os.path.normpath(self.path)))
        _require(self.settle_seconds >= 0, "settle_seconds cannot be negative.")

    @property
    def address(self) -> str:
        return self.path


def _require_apart(path: Path) -> None:
    data = settings.IRMA_DATA_DIR
    overlap = path.is_relative_to(data) or data.is_relative_to(path)
    _require(not overlap, "path must lie apart from the data folder.")


S = TypeVar("S", bound=Source)
_SECTIONS: dict[str, type[Source]] = {"servers": WebServer, "folders": Folder}


def configured(kind: type[S]) -> list[S]:
    """Read anew each time, so that a changed password needs no restart. Raises BadConfiguration."""
    return [source for source in _read() if isinstance(source, kind)]


def named(kind: type[S], name: str) -> S:
    for source in configured(kind):
        if source.name == name:
            if isinstance(source, Folder):
                _require_apart(Path(source.path).resolve())
            return source
    raise BadConfiguration(f"IRMA_PACS_FILE lists no such {kind.kind}. Was it renamed or removed?")


def check_sources(**_: Any) -> list[CheckMessage]:
    try:
        _read()
    except BadConfiguration as error:
        return [Error(str(error), hint="See docs/pacs.md.", id="irma.E030")]
    return []


@receiver(pre_save, sender="archive.Collection")
def bind_sources(instance: "Collection", raw: bool, update_fields: Any, **_: Any) -> None:
    """Ties sources to a collection before it is renamed, even those that have brought nothing."""
    from retrieval.ingest.destination import bind

    if raw or not instance.pk or (update_fields and "name" not in update_fields):
        return
    stored = type(instance).objects.filter(pk=instance.pk).first()
    with suppress(BadConfiguration):
        for source in _read():
            if stored and source.collection == stored.name:
                bind(source.key, stored)


@receiver(removes_files)
def may_remove_files(source: str, **_: Any) -> bool:
    """Also true of a folder that is no longer listed, as nothing says that it kept its files."""
    if not source.startswith("folders."):
        return False
    with suppress(BadConfiguration):
        return all(folder.remove for folder in configured(Folder) if folder.key == source)
    return True


def _read() -> list[Source]:
    if not settings.IRMA_PACS_FILE:
        return []
    try:
        tables = tomllib.loads(Path(settings.IRMA_PACS_FILE).expanduser().read_text("utf-8-sig"))
    except OSError as error:
        raise BadConfiguration(f"IRMA_PACS_FILE cannot be read: {error.strerror}.") from None
    except ValueError as error:
        place = "".join(re.findall(r" \(at line \d+, column \d+\)$", str(error)))
        raise BadConfiguration(f"IRMA_PACS_FILE is not TOML in UTF-8{place}.") from None
    sources = (
        [_source(Receiver, "receiver", tables.pop("receiver"))] if "receiver" in tables else []
    )
    for section, listed in tables.items():
        _require(
            section in _SECTIONS and isinstance(listed, dict),
            "The tables of IRMA_PACS_FILE are [receiver], [servers.NAME] and [folders.NAME].",
        )
        sources += [_source(_SECTIONS[section], f"{section}.{n}", listed[n]) for n in listed]
    receiving = {each.title for each in sources if isinstance(each, Receiver)}
    moved_to = {each.move_title for each in sources if isinstance(each, DimseServer)}
    _require(
        receiving.isdisjoint(moved_to),
        "IRMA_PACS_FILE: move_title must differ from the receiver's title.",
    )
    return sources


def _source(kind: type[Source], key: str, table: Any) -> Source:
    if kind is WebServer and isinstance(table, dict) and "host" in table and "url" not in table:
        kind = DimseServer
    known = {each.name: each for each in fields(kind) if each.name != "key"}
    try:
        _require(
            isinstance(table, dict) and re.fullmatch(_NAME, key.split(".", 1)[-1]),
            "Make it a table, named with letters, digits, - and _.",
        )
        _require(table.keys() <= known.keys(), f"Its keys can be {', '.join(known)}.")
        for name, each in known.items():
            wanted: Any = get_origin(each.type) or each.type
            value = table.get(name, each.default)
            _require(value is not MISSING, f"{name} is missing.")
            _require(type(value) is wanted, f"{name} must be {_TYPE_NAMES[wanted]}.")
        return kind(key=key, **table)
    except BadConfiguration as error:
        raise BadConfiguration(f"IRMA_PACS_FILE, [{key}]: {error}") from None
