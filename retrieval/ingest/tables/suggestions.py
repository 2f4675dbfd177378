"""Suggests a role for each column that the admin has not named, from its heading and its values.

Facts are safe to suggest, as only values of a known shape are kept, and ids are hashed. Free text
may hold names: it is suggested only as labels or findings, and never as notes.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection

from features.codes import parse_code
from features.imaging.facts import narrowest_view, view_named
from retrieval.archive.label_files import EXPORTED, IMAGE_HEADING, LABEL_HEADING
from retrieval.core.tables import LIKE_A_CODE, PICTURE_SUFFIX, TableError, squeezed, terms_of
from retrieval.ingest.tables import values, vocabulary
from retrieval.ingest.tables.roles import BOX, Column, Question, Role, Sheet

_HEADINGS = {
    Role.MASK: r".*(mask|cropped|segmentation).*",
    Role.PATIENT: r"(anon|pseudo)?(patient|patienten|pat|subject)(id|no|nr|num|number|nummer)?"
    r"|pid|mrn",
    Role.STUDY: r"(study|exam|examination|untersuchung)(id|no|nr|number|(instance)?uid)?"
    r"|accession(no|nr|number)?",
    Role.SPLIT: r"(data|dataset)?(split|set|subset|partition)",
    Role.DATE: r"(study|exam|examination|acquisition|scan|image|xray|untersuchungs|aufnahme)?"
    r"(date(time)?|datum)(dicom|of(study|exam|examination))?|acquired|taken",
    Role.TIME: r"(study|exam|acquisition)?(time|uhrzeit|zeit)(dicom)?",
    Role.VIEW: r".*(view|projection|projektion|position|strahlengang).*|appa|frontallateral",
    Role.SIDE: r".*(laterality|leftorright).*|(body|image)?side|seite|lr",
    Role.SEX: r"(patients?)?(sex|gender|geschlecht)(dicom)?|(is)?(fe)?male",
    Role.AGE: r"(patients?)?(age|alter)(band|group|at(study|exam|scan))?(in)?"
    r"(y|yrs|years|jahre|months|days)?(dicom)?",
    Role.LEFT: r"(b?box)?(x|xmin|minx|x1|x0|left)",
    Role.TOP: r"(b?box)?(y|ymin|miny|y1|y0|top)",
    Role.RIGHT: r"(b?box)?(xmax|maxx|x2|right)",
    Role.BOTTOM: r"(b?box)?(ymax|maxy|y2|bottom)",
    Role.WIDTH: r"(b?box|image|img)?(w|width)",
    Role.HEIGHT: r"(b?box|image|img)?(h|height)",
    Role.FINDING: r"(finding|diagnos[ie]|diagnosen|patholog(y|ie)|disease|abnormalit(y|ie)|befunde?"
    r"|condition|lesion)s?(labels?|names?|type)?\d?",
    Role.LABEL: rf"({LABEL_HEADING.pattern})\d?",
    Role.IMAGE: IMAGE_HEADING.pattern,
}
HEADINGS = {role: re.compile(pattern) for role, pattern in _HEADINGS.items()}
FACT_ROLES = (Role.SPLIT, Role.DATE, Role.TIME, Role.VIEW, Role.SIDE, Role.SEX, Role.AGE)
#: A heading with one of these words is about a finding, and is not the finding itself.
ABOUT_A_FINDING = re.compile(
    r"count|number|score|history|prior|previous|predict|prob|suspect|\b(id|no)$"
)


def headed_as(column: Column) -> Role | None:
    return next((role for role, known in HEADINGS.items() if known.fullmatch(column.key)), None)


def is_heading(cell: str) -> bool:
    """Only by words that are seldom values, so that no row is taken for the header."""
    key = squeezed(cell)
    roles = (Role.IMAGE, Role.LABEL, Role.PATIENT, Role.STUDY, Role.SPLIT)
    known = key in ("finding", "findings") or any(HEADINGS[role].fullmatch(key) for role in roles)
    return known and not key[-1].isdigit()


def suggest_ids(sheet: Sheet, settled: Collection[Role]) -> None:
    """The roles that help to find a row's files. A role in ``settled`` has its columns already."""
    if sheet.table.headings == list(EXPORTED):
        for column in sheet.columns:
            if not column.chosen and (role := Role(EXPORTED[column.heading])) not in settled:
                column.role, column.chosen = role, True
    for role in (Role.PATIENT, Role.STUDY):
        found = [
            column for column in _open(sheet) if headed_as(column) is role and any(column.cells)
        ]
        if found and not sheet.having(role):
            found[0].role = role
    for column in _open(sheet):
        if headed_as(column) is Role.MASK and column.share(PICTURE_SUFFIX.search) > 0.5:
            column.role = Role.MASK


def suggest(sheet: Sheet, settled: Collection[Role], has_headers: bool) -> None:
    """All other roles. ``has_headers`` says that most images are DICOM. Raises Question."""
    if not sheet.having(*BOX):
        _suggest_box(sheet)
    stated = {column.role for column in sheet.columns if column.chosen}
    labels = []
    for column in _open(sheet):
        role = _fact(column) or _by_flags(column) or _by_terms(column, sheet, has_headers)
        if role is Role.LABEL and Role.LABEL not in settled and not _is_flag_class(column):
            labels.append(column)
        elif role and role not in stated and role not in settled:
            column.role = role
    if labels and not sheet.having(Role.LABEL):
        for column in _likeliest_labels(labels, sheet):
            column.role = Role.LABEL
    _drop_rival_views(sheet)


def _drop_rival_views(sheet: Sheet) -> None:
    """Columns of views may refine each other. If they disagree, the most varied one is read."""
    views = [c for c in sheet.having(Role.VIEW) if not (c.chosen or values.holds_flags(c))]
    if len(views) < 2:
        return
    readers = [values.reader(column, Role.VIEW) for column in views]
    for cells in set(zip(*(column.cells for column in views), strict=True)):
        stated = {read(cell) for read, cell in zip(readers, cells, strict=True)} - {""}
        if stated and not narrowest_view(stated):
            for column in sorted(views, key=lambda column: -len(column.values))[1:]:
                column.role = Role.IGNORED
            return


def _open(sheet: Sheet) -> list[Column]:
    columns = sheet.having(Role.IGNORED)
    return [c for c in columns if not c.chosen and c not in sheet.keys]


def _suggest_box(sheet: Sheet) -> None:
    box: dict[Role, Column] = {}
    for column in _open(sheet):
        role = headed_as(column)
        if role in BOX and column.share(lambda cell: values.number(cell) is not None) > 0:
            box.setdefault(role, column)
    corners = {Role.RIGHT, Role.BOTTOM} <= box.keys()
    size = [box.get(role) for role in (Role.WIDTH, Role.HEIGHT)]
    sized = all(column and not column.key.startswith("im") for column in size)
    if {Role.LEFT, Role.TOP} <= box.keys() and (corners or sized):
        for role, column in box.items():
            column.role = role


def _fact(column: Column) -> Role | None:
    headed = headed_as(column)
    if view_named(column.heading) and values.holds_flags(column):
        return Role.VIEW
    if headed in FACT_ROLES:
        try:
            share = column.share(values.reader(column, headed))
        except TableError:  # They are dates, whichever way round.
            return headed
        return headed if share > (0 if headed is Role.SPLIT else 0.5) else None
    if headed is None and column.heading and column.share(view_named) == 1:
        return Role.VIEW
    return None


def _is_flag_class(column: Column) -> bool:
    return (
        bool(column.heading) and headed_as(column) is not Role.LABEL and values.holds_flags(column)
    )


def _by_flags(column: Column) -> Role | None:
    """A column of yes and no stands for its heading."""
    heading = column.heading
    if not _is_flag_class(column) or ABOUT_A_FINDING.search(" ".join(vocabulary.words(heading))):
        return None
    if vocabulary.is_finding(heading):
        return Role.FINDING
    if vocabulary.is_anatomy(heading) and not vocabulary.may_be_personal(heading):
        return Role.LABEL
    return None


def _by_terms(column: Column, sheet: Sheet, has_headers: bool) -> Role | None:
    headed = headed_as(column)
    if sheet.has_outlines and column.key == "name" and column.share(vocabulary.is_finding) > 0.5:
        headed = Role.FINDING  # Pascal VOC calls a box's class its name.
    if headed not in (None, Role.LABEL, Role.FINDING):
        return None
    if not column.values:
        return headed if headed is Role.LABEL else None
    if sheet.of_outlines and (headed or column.share(vocabulary.is_finding) > 0.5):
        return Role.FINDING
    if headed is Role.FINDING:
        return Role.FINDING if _holds_tags(column, sheet) else None
    if column.share(lambda cell: any(map(vocabulary.looks_like_a_name, terms_of(cell)))) > 0.5:
        return None
    if column.share(_holds_codes) > 0.5:
        return Role.LABEL
    diagnoses = column.share(lambda cell: any(map(vocabulary.is_finding, terms_of(cell)))) > 0.5
    classes = column.share(lambda cell: _only(cell, vocabulary.is_class_name)) > 0.5
    anatomy = classes and not diagnoses and column.share(vocabulary.is_anatomy) > 0.5
    if headed is Role.LABEL and "code" not in column.key.replace("irmacode", ""):
        if sheet.has_outlines and not anatomy:
            return Role.FINDING
        several = column.share(lambda cell: len(terms_of(cell)) > 1) > 0
        if diagnoses and (has_headers or several) and _holds_tags(column, sheet):
            return Role.FINDING
        serial = len(column.values) > max(100, 0.9 * len(column.cells))
        return Role.LABEL if classes or not serial else None
    if column.heading or any(sheet.table.headings):
        others = [c for c in sheet.columns if c not in sheet.keys and c.values]
        about = re.search(r"body|part|region|anatom|teil|organ|label|class|categor", column.key)
        fits = (anatomy and about) or (classes and len(others) == 1)
        return Role.LABEL if fits and not _has_strangers(column) else None
    if column.share(vocabulary.is_name_in_capitals) > 0.5:
        return None
    # A file without a header is an id and a label, unless its rows are about whole folders.
    bare = sheet.is_label_file and (sheet.given or sheet.way == "name")
    return Role.LABEL if bare or (classes and not _has_strangers(column)) else None


def _holds_codes(cell: str) -> bool:
    return _only(
        cell,
        lambda term: (
            parse_code(term) or LIKE_A_CODE.fullmatch(term) or values.ROUNDED_CODE.fullmatch(term)
        ),
    )


def _only(cell: str, test: Callable[[str], object]) -> bool:
    terms = terms_of(cell)
    return bool(terms) and all(map(test, terms))


def _has_strangers(column: Column) -> bool:
    return any(map(vocabulary.looks_like_a_name, column.values))


def _holds_tags(column: Column, sheet: Sheet) -> bool:
    """Whether its cells are names of findings, and not sentences that somebody typed.

    All its words must be known. Beside boxes, or under a heading that says plainly what it is,
    most may just recur.
    """
    tags = Counter[str]()
    for cell, rows in column.values.items():
        for term in terms_of(cell):
            tags[term] += rows
    if len(tags) > 1000 or any(values.number(tag) is not None for tag in tags):
        return False
    strange = [tag for tag in tags if vocabulary.may_be_personal(tag)]
    if any(len(tag.split()) > 5 or vocabulary.looks_like_a_name(tag) for tag in strange):
        return False
    rare = sum(tags[tag] for tag in strange if tags[tag] < 5)
    plain = sheet.has_outlines or re.match(r"finding|label", column.key)
    return rare <= 0.2 * tags.total() if plain else not strange


def _likeliest_labels(columns: list[Column], sheet: Sheet) -> list[Column]:
    columns = [column for column in columns if column.values] or columns[:1]
    columns = [column for column in columns if headed_as(column) is Role.LABEL] or columns
    if not any(column.heading for column in columns):
        columns = [column for column in columns if column.share(_holds_codes) > 0.5] or columns
    numbered = len({column.key.rstrip("0123456789") for column in columns} - {""}) == 1
    if len(columns) > 1 and not (numbered and columns[-1].key[-1].isdigit()):
        raise Question(
            f"{sheet.name}: The labels could be in column {' or '.join(map(str, columns))}. "
            "Choose with --label-column.",
            label_column=[(str(column.number), str(column)) for column in columns],
        )
    return columns
