"""The ImageCLEF score of a submission file against a file of true codes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from features.codes import CodeTable, is_clutter, parse_code
from features.codes.score import image_score
from features.errors import UserError
from retrieval.archive.categories import code_table
from retrieval.archive.label_files import AmbiguousColumns, Choice, LabelRow, image_key, read_codes
from retrieval.archive.models import Category
from retrieval.core.tables import TableError

LabelFile = Path | str | bytes


def score_files(
    truth: LabelFile,
    predictions: LabelFile,
    table: CodeTable | None = None,
    id_column: Choice = None,
    label_column: Choice = None,
) -> dict[str, Any]:
    """The columns are those of the truth. Of several true codes, the best match counts."""
    rows = _rows(truth, False, id_column, label_column)
    shared = namesakes(row.image for row in rows)
    true = _codes(rows, False, shared)
    predicted = _codes(_rows(predictions, True, None, None), True, shared)
    if not true:
        raise UserError("The truth holds no codes.")
    table = table or code_table()
    tree = table or CodeTable.from_codes(
        [
            *(code for codes in true.values() for code in codes),
            *Category.objects.values_list("text", flat=True),
        ]
    )
    scores = [
        min(image_score(code, predicted.get(image, [None])[0], tree) for code in codes)
        for image, codes in true.items()
    ]
    clutter = {image for image, codes in true.items() if all(map(is_clutter, codes))}
    return {
        "total": round(sum(scores), 9),
        "images": len(true),
        "clutter": len(clutter),
        "missing": len(true.keys() - predicted.keys() - clutter),
        "unmatched": len(predicted.keys() - true.keys()),
        "code_table": table is not None,
    }


def namesakes(paths: Iterable[str]) -> set[str]:
    """The keys of the file names that occur in more than one folder."""
    counts = Counter(key for key, _ in {(image_key(path), _folder(path)) for path in paths})
    return {key for key, count in counts.items() if count > 1}


def _folder(path: str) -> PureWindowsPath:
    """A Windows path takes either slash, and ignores case."""
    return PureWindowsPath(path).parent


def _rows(source: LabelFile, predicted: bool, ids: Choice, labels: Choice) -> Sequence[LabelRow]:
    try:
        return read_codes(source, ids, labels)
    except TableError as error:
        if predicted and isinstance(error, AmbiguousColumns):
            columns = " or ".join(error.columns)
            raise UserError(
                f"The predictions could be read from column {columns}. "
                "Keep only the ids and the predicted codes."
            ) from None
        raise UserError(f"The {'predictions' if predicted else 'truth'}: {error}") from None


def _codes(rows: Sequence[LabelRow], predicted: bool, shared: set[str]) -> dict[object, list[Any]]:
    what = "predictions" if predicted else "truth"
    found: dict[object, list[str]] = {}
    for row in rows:
        key = image_key(row.image)
        image = (_folder(row.image), key) if key in shared else key
        for label in row.labels:
            if not (code := parse_code(label, predicted)):
                raise UserError(
                    f"Line {row.line} of the {what}: {label[:60]!r} is not an IRMA code."
                )
            codes = found.setdefault(image, [])
            if predicted and codes and codes != [code]:
                raise UserError(f"Line {row.line} of the {what}: {row.image} has a second code.")
            codes[:] = dict.fromkeys([*codes, code])
    return found
