"""Reads a column's cells as facts, in the spelling that those of a DICOM header have."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta

from features.imaging import real_id
from features.imaging.facts import age_band, time_of_day, view_in_label, view_named
from retrieval.archive.label_files import GROUPED_NUMBER, SPLITS
from retrieval.core.tables import TableError, value_of
from retrieval.ingest.tables.roles import Column, Role

#: None stands for "uncertain", which CheXpert writes as -1.
FLAGS: dict[str, bool | None] = {
    **dict.fromkeys(["1", "true", "yes", "y", "x", "ja", "wahr", "present", "✓"], True),
    **dict.fromkeys(["0", "false", "no", "n", "nein", "falsch", "absent"], False),
    **dict.fromkeys(["-1", "?", "uncertain", "unknown"], None),
}
SIDES = {
    **dict.fromkeys(["l", "lt", "left", "li", "links"], "L"),
    **dict.fromkeys(["r", "rt", "right", "re", "rechts"], "R"),
    **dict.fromkeys(["b", "both", "bilateral", "beidseits"], "B"),
    **dict.fromkeys(["u", "unpaired"], "U"),
}
SEXES = {
    **dict.fromkeys(["m", "male", "man", "männlich"], "M"),
    **dict.fromkeys(["f", "w", "female", "woman", "weiblich"], "F"),
    **dict.fromkeys(["o", "other", "divers"], "O"),
}
UNITS_PER_YEAR = {"y": 1, "j": 1, "m": 12, "w": 52, "d": 365}
AGE = re.compile(r"(\d{1,5}(?:[.,]\d+)?) ?(?:([yjmwd])[a-z./]*( old)?)?")
DAY_AND_MONTH = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
CLOCK = re.compile(r",?[ T](\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?) ?(Z|UTC|[+-]\d\d:?\d\d)?$", re.I)
SPREADSHEET_EPOCH = date(1899, 12, 30)
ROUNDED_CODE = re.compile(r"\d[.,]\d+E\+12", re.IGNORECASE)
ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


def flag_key(cell: str) -> str:
    """A spreadsheet may show -1 as (1) or 1-, or with a minus sign."""
    return value_of(re.sub(r"^\((1.*)\)$|^(1.*)-$|^\u2212(1.*)", r"-\1\2\3", cell)).lower()


def holds_flags(column: Column) -> bool:
    return len(column.values) < 20 and all(flag_key(cell) in FLAGS for cell in column.values)


def number(cell: str) -> float | None:
    cell = unicodedata.normalize("NFKC", cell)
    if grouped := re.fullmatch(r"(\d{1,3}([ ,.'])\d{3})((?!\2)[.,]\d+)|(\d{1,3}[ ']\d{3})", cell):
        cell = re.sub(r"\D", "", grouped[1] or grouped[4]) + (grouped[3] or "")
    plain = re.fullmatch(r"-?\d*[.,]?\d+([eE][-+]?\d\d?)?", cell)
    return float(cell.replace(",", ".")) if plain else None


def identifier(cell: str) -> str:
    """A patient's or a study's id, without what a spreadsheet does to a number."""
    if GROUPED_NUMBER.fullmatch(cell):
        cell = re.sub(r"[.,]00?$|\D", "", cell)
    return real_id(value_of(cell))


def reader(column: Column, role: Role, date_order: str = "") -> Callable[[str], str]:
    """Turns a cell into a fact, or into "" if it is none. A date may come with its time.

    Raises TableError if the column's dates can be read in two ways.
    """
    if role is Role.DATE:
        order = date_order or _date_order(column)
        return lambda cell: _moment(cell, order)
    if said := headed_fact(column, role):
        return lambda cell: said.get(FLAGS.get(flag_key(cell)), "")
    if role is Role.AGE:
        unit = re.search(r"month|monat|week|day|$", column.key)
        return lambda cell: _age(value_of(cell).lower(), unit[0][:1] if unit else "")
    readers: dict[Role, Callable[[str], str]] = {
        Role.TIME: _time,
        Role.VIEW: _view,
        Role.SIDE: lambda cell: SIDES.get(cell.lower().rstrip("."), ""),
        Role.SEX: lambda cell: SEXES.get(cell.lower(), ""),
        Role.SPLIT: lambda cell: SPLITS.get(cell.lower().rstrip("."), ""),
    }
    return readers.get(role, identifier)


def headed_fact(column: Column, role: Role) -> dict[bool | None, str]:
    """What yes and no mean in a column headed "male", "lateral", "left" or "test"."""
    if role not in (Role.SEX, Role.VIEW, Role.SIDE, Role.SPLIT):
        return {}
    if not (column.values and holds_flags(column)):
        return {}
    if role is Role.SEX and (sex := SEXES.get(column.key.removeprefix("is"))) in ("M", "F"):
        return {True: str(sex), False: "F" if sex == "M" else "M"}
    named = {
        Role.VIEW: view_named(column.heading),
        Role.SIDE: SIDES.get(column.key),
        Role.SPLIT: SPLITS.get(column.key),
    }.get(role)
    return {True: named} if named else {}


def _view(cell: str) -> str:
    return "LATERAL" if cell.upper() == "L" else view_named(cell) or view_in_label(cell)


def _time(cell: str) -> str:
    """A spreadsheet drops the leading zeros of DICOM's 093000."""
    digits = re.fullmatch(r"(\d{1,6})([.,]\d*)?", cell)
    if digits and not (cell.startswith("0") and len(digits[1]) == 4):
        cell = digits[1].zfill(4 if len(digits[1]) in (3, 4) and not digits[2] else 6)
    return time_of_day(cell)


def _age(cell: str, unit: str) -> str:
    if band := re.fullmatch(r"(\d\d?) ?[-\u2013] ?(\d\d?)|(9\d) ?\+|> ?(89|90)", cell):
        low, high = (int(band[1]), int(band[2])) if band[1] else (90, 90)
        return age_band(low) if low // 10 == high // 10 else ""
    if (plain := number(cell)) is not None:
        cell = f"{plain:f}"
    if not (age := AGE.fullmatch(cell)):
        return ""
    years = float(age[1].replace(",", ".")) / UNITS_PER_YEAR[age[2] or unit or "y"]
    return age_band(years) if years <= 120 else ""


def _date_order(column: Column) -> str:
    """A day above 12 settles it for the whole column, and so do dots, which follow the day."""
    dates = list(filter(None, map(DAY_AND_MONTH.match, column.values)))
    if any(int(found[1]) > 12 or found[2] == "." for found in dates):
        return "dmy"
    if any(int(found[3]) > 12 for found in dates):
        return "mdy"
    if open_date := next((found for found in dates if int(found[1]) != int(found[3])), None):
        raise TableError(
            f"In column {column}, {open_date[0]} may have the day or the month first. "
            "Say which with --date-order."
        )
    return "dmy"


def _moment(cell: str, order: str) -> str:
    """As "2024-02-01" or "2024-02-01 09:30:00". Midnight is how programs write "no time"."""
    cell, time = value_of(cell), ""
    if clock := CLOCK.search(cell) or re.search(r"(?<=^\d{8})[T ]?(\d{6})(\.\d+)?$", cell):
        cell, time = cell[: clock.start()], time_of_day(clock[1])
    try:
        day = _day(cell, order)
    except ValueError:
        return ""
    return f"{day} {time}" if time not in ("", "00:00:00") else str(day)


def _day(text: str, order: str) -> date:
    if found := re.fullmatch(r"(\d{4})[./-](\d\d?)[./-](\d\d?)|([12]\d{3})(\d\d)(\d\d)", text):
        return date(*(int(part) for part in found.groups() if part))
    if found := DAY_AND_MONTH.fullmatch(text):
        day, month = (found[1], found[3]) if order == "dmy" else (found[3], found[1])
        year = "%Y" if len(found[4]) == 4 else "%y"
        return datetime.strptime(f"{day} {month} {found[4]}", f"%d %m {year}").date()
    if re.fullmatch(r"[2-6]\d{4}", text):
        return SPREADSHEET_EPOCH + timedelta(int(text))
    plain = " ".join(re.findall(r"\d+|[A-Z][a-z]{2}|\b[a-zA-Z]{3}", text))
    for form in ("%b %d %Y", "%d %b %Y", "%d %b %y"):
        with suppress(ValueError):
            return datetime.strptime(plain, form).date()
    raise ValueError(text)
