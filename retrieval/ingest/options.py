"""What the admin chose for an import.

An option is one field of ``ImportOptions``. If it is declared with ``offered``, the command's flag,
the API's field and the preview page's control derive from it. Stored imports get its default.
"""

# ruff: noqa: RUF009  # ``offered`` returns a dataclass field, so no default is shared.

import json
from dataclasses import dataclass, field, fields
from typing import Any

from django import forms

from features.errors import UserError
from retrieval.archive.label_files import SPLITS
from retrieval.archive.models import DEFAULT_COLLECTION
from retrieval.core.options import Choice, Option, Options, Switch, Text, TextList
from retrieval.core.tables import squeezed
from retrieval.ingest.tables.roles import SIMPLE, Mapping, Role

#: DICOM's IssuerOfPatientID has this limit.
LONGEST_ISSUER = 64


class Refused(UserError):
    """The import cannot do what was asked. The message may quote a file, so only admins see it.

    ``choices`` gives, by option, the (value, text) pairs that would settle it.
    """

    def __init__(self, message: str, **choices: list[tuple[str, str]]) -> None:
        super().__init__(message)
        self.choices = choices
        self.details = {"choices": choices}
        #: What the preview can show of the tables all the same, so that the admin can settle it.
        self.shown: dict[str, Any] = {}


class LinesOption(TextList):
    """A flag that may be repeated. The API takes one value or a list, and a page one a line."""

    widget = forms.Textarea({"rows": 1})

    def __init__(self, *texts: str, **option: Any) -> None:
        super().__init__(*texts, separator=r"[\r\n]+", **option)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def api_field(self, fields: Any, **common: Any) -> Any:
        class OneOrMore(fields.ListField):
            def to_internal_value(self, data: Any) -> Any:
                given = [data] if isinstance(data, str | int) else data
                return list(filter(None, super().to_internal_value(given)))

        return OneOrMore(child=fields.CharField(allow_blank=True), **common)


class ColumnOption(LinesOption):
    """The columns that have a role. The preview page has a menu above each column instead."""

    def __init__(self, role: Role, help_text: str, flag: str = "") -> None:
        super().__init__(role.capitalize(), help_text, metavar="N", flag=flag)
        self.role = role


class OptionalChoice(Choice):
    """The API takes a blank for none, so that a preview's choice can be taken back."""

    def api_field(self, fields: Any, **common: Any) -> Any:
        return super().api_field(fields, allow_blank=True, **common)


def offered(option: Option) -> Any:
    """A field of ``ImportOptions`` that users set. Its default is the option's."""
    return field(default_factory=lambda: option.clean(option.initial), metadata={"option": option})


@dataclass(frozen=True)
class ImportOptions:
    #: The absolute path of a folder, ZIP or tar, or the key of a PACS source.
    source: str
    collection: str = DEFAULT_COLLECTION
    #: The names of the groups that see a new collection. Without any, it is open to all.
    groups: list[str] = field(default_factory=list)
    #: Tables and files of outlines, each an absolute path or a path inside the source. Without
    #: ``labels``, the tables among the images are read.
    labels: list[str] = field(default_factory=list)
    outlines: list[str] = field(default_factory=list)
    code_table: str = ""

    id_column: list[str] = offered(
        ColumnOption(Role.IMAGE, "names the files: a heading, or a number from 1")
    )
    label_column: list[str] = offered(
        ColumnOption(Role.LABEL, "holds labels; A..B means all columns from A to B")
    )
    finding_columns: list[str] = offered(
        ColumnOption(Role.FINDING, "lists findings, or is one of 0 and 1", "--finding-column")
    )
    note_columns: list[str] = offered(
        ColumnOption(Role.NOTE, "is kept as notes, which every user reads", "--note-column")
    )
    patient_column: list[str] = offered(ColumnOption(Role.PATIENT, "holds the patient's id"))
    study_column: list[str] = offered(ColumnOption(Role.STUDY, "holds the study's id"))
    date_column: list[str] = offered(ColumnOption(Role.DATE, "holds the study's date"))
    view_column: list[str] = offered(ColumnOption(Role.VIEW, "holds the view, such as PA"))
    side_column: list[str] = offered(ColumnOption(Role.SIDE, "holds left or right"))
    sex_column: list[str] = offered(ColumnOption(Role.SEX, "holds the patient's sex"))
    age_column: list[str] = offered(ColumnOption(Role.AGE, "holds the patient's age"))
    split_column: list[str] = offered(ColumnOption(Role.SPLIT, "holds train, development or test"))
    ignore_column: list[str] = offered(ColumnOption(Role.IGNORED, "is not kept"))
    column: list[str] = offered(
        LinesOption("Other roles", "any role's column, such as time=4", metavar="ROLE=N")
    )
    ignore_table: list[str] = offered(
        LinesOption("Tables to leave out", "a name, or a pattern such as '*'", metavar="NAME")
    )
    path_pattern: str = offered(
        Text(
            "Pattern",
            "roles in the end of each path, such as '{patient}/{study}/*'",
            metavar="PATTERN",
            example="{patient}/{study}/*",
        )
    )
    all: list[str] = offered(
        LinesOption(
            "True of all images",
            "what holds for every image, such as label=chest",
            metavar="ROLE=VALUE",
            example="label=chest",
        )
    )
    rename: list[str] = offered(
        LinesOption(
            "Read as",
            "read a value, or the heading of a column of 0 and 1, as another",
            metavar="OLD=NEW",
            example="1=PA",
        )
    )
    blank: str = offered(
        OptionalChoice(
            "A blank finding is",
            "what a blank finding means; default: unknown if the table ever says no",
            values=["absent", "unknown"],
            blank="automatic",
        )
    )
    uncertain: str = offered(
        OptionalChoice(
            "A finding of -1 is",
            "what -1 means for a finding; default: not known",
            values=["present", "absent"],
            blank="not known",
        )
    )
    date_order: str = offered(
        OptionalChoice(
            "Order in dates",
            "for dates such as 01/02/2024",
            values=["dmy", "mdy"],
            blank="automatic",
        )
    )
    split: str = offered(
        OptionalChoice(
            "Split",
            "for images that no column gives one",
            values=dict.fromkeys(SPLITS.values()),
            blank="none",
        )
    )
    issuer: str = offered(
        Text(
            "Patient ids' issuer",
            "who gave out the tables' patient ids; default: this collection",
            metavar="NAME",
            example="this collection",
            max_length=LONGEST_ISSUER,
        )
    )
    folder_labels: bool = offered(
        Switch("Every folder is a class", "take every folder for a class")
    )
    keep_masks: bool = offered(
        Switch("Import masks too", "import the files that their paths call masks or crops")
    )
    update_labels: bool = offered(
        Switch("Replace what disagrees", "replace stored labels, facts and findings that disagree")
    )

    synthetic: bool = False
    #: Nobody chose these files, so a new collection is closed and erased patients stay out.
    from_pacs: bool = False
    #: The collection that had the name when the import was set up. It counts before the name.
    collection_id: int | None = field(default=None, compare=False)
    #: What the admin gave for the options that an upgrade has spelled out since.
    asked: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def mapping(self) -> Mapping:
        """Raises Refused."""
        columns = {role: list(getattr(self, name)) for role, name in COLUMN_OPTIONS.items()}
        for role, reference in _role_pairs(self.column, tuple(Role)):
            columns.setdefault(role, []).append(reference)
        constants = {Role.SPLIT: self.split} if self.split else {}
        for role, value in _role_pairs(self.all, SIMPLE):
            several = role in constants and role in (Role.LABEL, Role.FINDING)
            constants[role] = f"{constants[role]}|{value}" if several else value
        return Mapping(
            {role: references for role, references in columns.items() if references},
            constants,
            self.path_pattern,
            dict(map(_pair, self.rename)),
            self.blank,
            self.uncertain,
            self.date_order,
        )


def _pair(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not sign:
        raise Refused(f'"{text}" needs an equals sign, as in label=chest or 1=PA.')
    return name.strip(), value.strip()


def _role_pairs(texts: list[str], roles: tuple[Role, ...]) -> list[tuple[Role, str]]:
    pairs = [(name.lower(), value) for name, value in map(_pair, texts)]
    if unknown := [name for name, _ in pairs if name not in roles]:
        raise Refused(f'"{unknown[0]}" is none of these roles: {", ".join(roles)}.')
    return [(Role(name), value) for name, value in pairs]


OFFERED: dict[str, Option] = {
    each.name: each.metadata["option"] for each in fields(ImportOptions) if each.metadata
}
#: The form of the offered options.
ImportChoices: type[Options] = type("ImportChoices", (Options,), OFFERED | {"__module__": __name__})
#: The option that names each role's columns. The other roles share the option ``column``.
COLUMN_OPTIONS = {o.role: name for name, o in OFFERED.items() if isinstance(o, ColumnOption)}
#: A saved mapping has the options that describe a kind of delivery, and not one delivery.
SAVED = [name for name in OFFERED if name not in ("update_labels", "split")]


def column_options(tables: list[dict[str, Any]]) -> dict[str, list[str]]:
    """The options that give each column of a preview's ``tables`` the role that it has there.

    A column goes by its heading where it can, so that the options fit the next delivery too.
    """
    options: dict[str, list[str]] = {name: [] for name in [*COLUMN_OPTIONS.values(), "column"]}
    every = [column for table in tables for column in table["columns"]]
    for table in tables:
        headings = [squeezed(column["heading"]) for column in table["columns"]]
        for column, key in zip(table["columns"], headings, strict=True):
            role, unique = column["role"], key and headings.count(key) == 1
            reference = column["heading"] if unique else str(column["number"])
            roles = {other["role"] for other in every if squeezed(other["heading"]) == key}
            if len(tables) > 1 and not (unique and len(roles) == 1):
                reference = f"{table['name']}:{reference}"
            name = COLUMN_OPTIONS.get(role, "column")
            options[name].append(f"{role}={reference}" if name == "column" else reference)
    return {name: list(dict.fromkeys(references)) for name, references in options.items()}


def saved_mapping(options: ImportOptions, preview: dict[str, Any]) -> dict[str, Any]:
    """The options with all that was suggested spelled out, to be given to the next import."""
    saved = {name: getattr(options, name) for name in SAVED}
    if tables := preview.get("tables"):
        saved |= column_options(tables)
    return {name: value for name, value in saved.items() if value}


def read_mapping(data: bytes) -> dict[str, Any]:
    """The options in a saved mapping. Raises Refused."""
    try:
        saved = dict(json.loads(data))
        if unknown := saved.keys() - set(SAVED):
            raise ValueError(f"{min(unknown)} is not one of its options.")
        return {name: OFFERED[name].clean(value) for name, value in saved.items()}
    except forms.ValidationError as error:
        raise Refused(f"The mapping cannot be read: {' '.join(error.messages)}") from error
    except (ValueError, TypeError, RecursionError) as error:
        raise Refused(f"The mapping cannot be read: {error}") from error
