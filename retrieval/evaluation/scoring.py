"""The ImageCLEF score of a submission file against a file of true codes."""

from pathlib import Path
from typing import Any

from features.codes import CodeTable, is_clutter, parse_code
from features.codes.score import image_score
from retrieval.archive.categories import code_table
from retrieval.archive.label_files import LabelFileError, image_key, read_labels
from retrieval.archive.label_files.columns import Choice
from retrieval.archive.models import Category
from retrieval.evaluation.trial import Refused

Source = Path | str | bytes


def score_files(
    truth: Source,
    predictions: Source,
    table: CodeTable | None = None,
    id_column: Choice = None,
    label_column: Choice = None,
) -> dict[str, Any]:
    """The columns are those of the truth. Of several true codes, the kindest counts."""
    true = _codes(truth, False, id_column, label_column)
    predicted = _codes(predictions, True, None, None)
    if not true:
        raise Refused("The truth holds no codes.")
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


def _codes(source: Source, predicted: bool, ids: Choice, labels: Choice) -> dict[str, list[Any]]:
    what = "predictions" if predicted else "truth"
    try:
        rows = read_labels(source, ids, labels).rows
    except LabelFileError as error:
        raise Refused(f"The {what}: {error}") from None
    found: dict[str, list[str]] = {}
    for row in rows:
        for label in row.labels:
            if not (code := parse_code(label, predicted)):
                raise Refused(f"Line {row.line} of the {what}: {label[:60]!r} is not an IRMA code.")
            codes = found.setdefault(image_key(row.image), [])
            if predicted and codes and codes != [code]:
                raise Refused(f"Line {row.line} of the {what}: {row.image} has a second code.")
            codes[:] = dict.fromkeys([*codes, code])
    return found
