"""What the admin chose for an import.

An option is one field of ``ImportOptions``. If it is declared with ``offered``, the command's flag,
the API's field and the preview page's control derive from it. Stored imports get its default.
"""

# ruff: noqa: RUF009  # ``offered`` returns a dataclass field, so no default is shared.

from dataclasses import dataclass, field, fields
from typing import Any

from features.errors import UserError
from retrieval.archive.label_files import SPLITS
from retrieval.archive.models import DEFAULT_COLLECTION
from retrieval.core.options import Choice, Option, Options, Switch, Text, TextList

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


class ColumnOption(Text):
    """One column of the label file. The preview page offers the file's columns in a menu."""

    def __init__(self, label: str) -> None:
        super().__init__(label, "a heading, or a number from 1", metavar="N")


class ColumnsOption(TextList):
    """Any number of the label file's columns. The preview page has a tick box for each."""

    def __init__(self, label: str, help_text: str, flag: str, warning: str = "") -> None:
        super().__init__(label, help_text, metavar="N", flag=flag)
        self.warning = warning


class SplitOption(Choice):
    """The API takes a blank for no split, so that a preview's split can be taken back."""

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
    #: The label file: an absolute path, or a path inside the source.
    labels: str = ""
    code_table: str = ""

    id_column: str = offered(ColumnOption("Column of image ids"))
    label_column: str = offered(ColumnOption("Column of labels"))
    # No further column is kept unless it is asked for, because it may hold names.
    finding_columns: list[str] = offered(
        ColumnsOption("Keep as findings", "each column to keep as findings", "--finding-column")
    )
    note_columns: list[str] = offered(
        ColumnsOption(
            "Keep as notes",
            "each column to keep as notes",
            "--note-column",
            warning="Everyone who sees the images reads them, so keep no column with names.",
        )
    )
    split: str = offered(
        SplitOption(
            "Split",
            "for images that the label file gives none",
            values=dict.fromkeys(SPLITS.values()),
            blank="none",
        )
    )
    issuer: str = offered(
        Text(
            "Patient ids' issuer",
            "who gave out the label file's patient ids; default: this collection",
            metavar="NAME",
            example="this collection",
            max_length=LONGEST_ISSUER,
        )
    )
    folder_labels: bool = offered(
        Switch("Every folder is a class", "take every folder for a class")
    )
    update_labels: bool = offered(
        Switch("Replace stored labels that disagree", "replace stored labels that disagree")
    )

    synthetic: bool = False
    #: Nobody chose these files, so a new collection is closed and erased patients stay out.
    from_pacs: bool = False
    #: The collection that had the name when the import was set up. It counts before the name.
    collection_id: int | None = field(default=None, compare=False)


OFFERED: dict[str, Option] = {
    each.name: each.metadata["option"] for each in fields(ImportOptions) if each.metadata
}
#: The form of the offered options.
ImportChoices: type[Options] = type("ImportChoices", (Options,), OFFERED | {"__module__": __name__})
