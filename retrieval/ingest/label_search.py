"""Finds an import's label files: the one that was named, or those that lie among the images."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from retrieval.archive.label_files import AmbiguousColumns, LabelFile, LabelFileError, read_labels
from retrieval.archive.label_files.table import read_tables
from retrieval.ingest.class_folders import is_class_name
from retrieval.ingest.listing import NAMED_LIKE_LABELS
from retrieval.ingest.matching import Matcher
from retrieval.ingest.options import Options, Refused
from retrieval.ingest.scratch import Pile, Shelf


def label_files(
    options: Options, tables: dict[str, bytes], matcher: Matcher
) -> dict[str, LabelFile]:
    """By path inside the source; a file from outside it has the path "". Raises Refused."""
    if Path(options.labels).is_absolute():
        return {"": _read("The label file", Path(options.labels), options, matcher)}
    if options.labels:
        if options.labels not in tables:
            raise Refused(f"There is no label file {options.labels}.")
        return {options.labels: _read(options.labels, tables[options.labels], options, matcher)}
    if options.folder_labels:
        return {}
    named = {path: data for path, data in tables.items() if NAMED_LIKE_LABELS.search(path)}
    about_images = {path: data for path, data in tables.items() if _names_images(data, matcher)}
    files = (
        {path: _read(path, named[path], options, matcher) for path in named if path in about_images}
        or dict(_plausible(about_images, options, matcher))
        # If none of its ids fits, that is for the report.
        or dict(_plausible(named, options, matcher))
    )
    _check_disjoint(files, matcher)
    return files


def _read(name: str, source: Path | bytes, options: Options, matcher: Matcher) -> LabelFile:
    try:
        return read_labels(
            source,
            options.id_column,
            options.label_column,
            is_image=matcher.is_image,
            finding_columns=options.finding_columns,
            note_columns=options.note_columns,
            keep=Pile,
        )
    except AmbiguousColumns as error:
        choices = [(str(column.number), str(column)) for column in error.columns]
        raise Refused(f"{name}: {error}", **{f"{error.role}_column": choices}) from error
    except LabelFileError as error:
        raise Refused(f"{name}: {error}") from error


def _names_images(data: bytes, matcher: Matcher) -> bool:
    try:
        tables = read_tables(data, Pile)
        rows = (row for table in tables for row in table.rows if len(row.cells) > 1)
        return any(matcher.is_image(cell) for row in rows for cell in row.cells)
    except LabelFileError:
        return True  # Reading it will say what is wrong.


def _plausible(
    tables: dict[str, bytes], options: Options, matcher: Matcher
) -> Iterator[tuple[str, LabelFile]]:
    """Any other table may list the patients, so it has to look like a label file."""
    for path, data in tables.items():
        try:
            file = _read(path, data, options, matcher)
        except Refused as error:
            if error.choices:
                raise
            continue
        labels = [label for row in islice(file.rows, 1000) for label in row.labels]
        headed = file.label_column is not None and file.label_column.headed_as_labels
        if options.label_column or headed or 2 * sum(map(is_class_name, labels)) > len(labels):
            yield path, file


def _check_disjoint(files: dict[str, LabelFile], matcher: Matcher) -> None:
    """train.csv and test.csv add up, but two files about the same images are two opinions."""
    if len(files) < 2:
        return
    labelled_by = Shelf[str]()
    for name, file in files.items():
        for row in file.rows:
            paths = matcher.match(row.image, name.rpartition("/")[0]).paths
            if len(paths) == 1 and (other := labelled_by.setdefault(paths[0], name)) != name:
                raise Refused(
                    f"Both {other} and {name} label the same images. Choose one with --labels.",
                    label_file=[(path, path) for path in files],
                )
