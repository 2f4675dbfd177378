"""What the admin chose for an import."""

from dataclasses import dataclass, field

from retrieval.archive.models import DEFAULT_COLLECTION

#: As DICOM's IssuerOfPatientID.
LONGEST_ISSUER = 64


@dataclass(frozen=True)
class ImportOptions:
    #: The absolute path of a folder, ZIP or tar, or the key of a PACS source.
    source: str
    collection: str = DEFAULT_COLLECTION
    #: The names of the groups that see a new collection. Without any, it is open to all.
    groups: list[str] = field(default_factory=list)
    synthetic: bool = False
    #: A label file: an absolute path, or a path inside the source.
    labels: str = ""
    id_column: str = ""
    label_column: str = ""
    #: Further columns to keep. None is kept unasked, as one may hold names.
    finding_columns: list[str] = field(default_factory=list)
    note_columns: list[str] = field(default_factory=list)
    folder_labels: bool = False
    update_labels: bool = False
    #: For images that the label file gives no split.
    split: str = ""
    #: Who gave out the label file's patient ids. Without one, they hold within the collection.
    issuer: str = ""
    code_table: str = ""
    #: Nobody chose the files: a new collection is closed, and what was erased stays out.
    from_pacs: bool = False
    #: The collection that had the name when the import was set up. It goes before the name.
    collection_id: int | None = field(default=None, compare=False)


class Refused(Exception):
    """The import cannot start. The message may quote a file, so it is for admins only.

    ``choices`` gives, by option, the (value, text) pairs that would settle it.
    """

    def __init__(self, message: str, **choices: list[tuple[str, str]]) -> None:
        super().__init__(message)
        self.choices = choices
