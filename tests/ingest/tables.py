"""Reads tables as an import does, without a database."""

from retrieval.ingest.tables import paths
from retrieval.ingest.tables.cases import Cases
from retrieval.ingest.tables.matching import Files
from retrieval.ingest.tables.roles import Mapping, Role
from retrieval.ingest.tables.sheets import Sheets, TableFile

NUMBERED = ["1.png", "2.png", "3.png", "a/3145.png", "007.png"]


def read(tables, files=NUMBERED, *, dicom=False, headers=(), notices=None, **chosen):
    """The case of each file that the tables say anything about. Roles and options are keywords."""
    tables = tables if isinstance(tables, dict) else {"labels.csv": tables}
    columns = {Role(name): chosen.pop(name) for name in list(chosen) if name in tuple(Role)}
    mapping, sheets = Mapping(columns, **chosen), Sheets()
    sources = [TableFile(n, t if isinstance(t, bytes) else t.encode()) for n, t in tables.items()]
    sheets.read(sources, Files(files, lambda: headers), mapping, dicom)
    pattern = mapping.path_pattern
    cases = Cases(sheets.used, mapping, paths.path_sheet(files, pattern) if pattern else None)
    if notices is not None:
        notices += [*sheets.notices, *cases.notices()]
    named = {path for sheet in sheets.used for some in sheet.files.values() for path in some}
    return {path: cases.of(path) for path in files if path in named or not tables}


def findings(*given, **chosen):
    """Such as "mass -effusion" for each file, in order."""
    cases = read(*given, **chosen).values()
    return [" ".join([*case.present, *(f"-{name}" for name in case.absent)]) for case in cases]
