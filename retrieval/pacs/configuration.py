"""The sources that the operator has listed in the file that IRMA_PACS_FILE names.

No message quotes a value from that file, which holds passwords.
"""

import re
import tomllib
from dataclasses import MISSING, dataclass, field, fields
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_origin

from django.conf import settings
from django.core.checks import CheckMessage, Error
from django.core.exceptions import ImproperlyConfigured

_NAME = r"[\w-]{1,50}"
_AE_TITLE = r"(?! )[ -\[\]-~]{1,16}(?<! )"
_TYPE_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list"}


class BadConfiguration(ImproperlyConfigured):
    pass


def _require(condition: object, message: str) -> None:
    if not condition:
        raise BadConfiguration(message)


@dataclass(frozen=True, kw_only=True)
class Source:
    kind: ClassVar[str]
    #: Its table in the file, such as "servers.archive".
    key: str
    collection: str = "pacs"

    def __post_init__(self) -> None:
        _require(re.fullmatch(_NAME, self.collection), "collection takes letters, digits, - and _.")

    @property
    def name(self) -> str:
        return self.key.partition(".")[2]

    @property
    def address(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()


@dataclass(frozen=True, kw_only=True)
class Receiver(Source):
    kind = "DICOM receiver"
    #: Each is "TITLE@ADDRESS" or "TITLE@NETWORK".
    callers: list[str]
    host: str = "127.0.0.1"
    port: int = 11112
    title: str = "IRMA"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(0 <= self.port <= 65535, "port must be from 0 to 65535.")
        _require(re.fullmatch(_AE_TITLE, self.title), "title has 1 to 16 ASCII characters.")
        _require(self.allowed, "callers is empty, so nobody could send.")

    @property
    def address(self) -> str:
        return f"{self.title} on {self.host}, port {self.port}"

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
class Server(Source):
    kind = "DICOMweb server"
    url: str
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)
    #: The certificates of the hospital's own authority.
    ca_file: str = ""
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

    @property
    def address(self) -> str:
        return self.url


@dataclass(frozen=True, kw_only=True)
class Folder(Source):
    kind = "Watched folder"
    path: str
    #: A file counts as complete when it has not changed for this long.
    settle_seconds: int = 10
    remove: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        path, data = Path(self.path), settings.IRMA_DATA_DIR
        _require(path.is_absolute(), "path must be absolute.")
        overlap = path.resolve().is_relative_to(data) or data.is_relative_to(path.resolve())
        _require(not overlap, "path must lie apart from the data folder.")
        _require(self.settle_seconds >= 0, "settle_seconds cannot be negative.")

    @property
    def address(self) -> str:
        return self.path


S = TypeVar("S", bound=Source)
_SECTIONS: dict[str, type[Source]] = {"servers": Server, "folders": Folder}


def configured(kind: type[S]) -> list[S]:
    """Read anew each time, so that a changed password needs no restart. Raises BadConfiguration."""
    return [source for source in _read() if isinstance(source, kind)]


def named(kind: type[S], name: str) -> S:
    for source in configured(kind):
        if source.name == name:
            return source
    raise BadConfiguration(f"IRMA_PACS_FILE lists no such {kind.kind}.")


def check_sources(**_: Any) -> list[CheckMessage]:
    try:
        _read()
    except BadConfiguration as error:
        return [Error(str(error), hint="See docs/pacs.md.", id="irma.E030")]
    return []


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
    return sources


def _source(kind: type[Source], key: str, table: Any) -> Source:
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
