"""The full-text index of notes: FTS5 on SQLite, and a GIN index on PostgreSQL.

Both index the same stems, so they give the same answers, and a backup of one loads into the other.
The migration that adds ``NoteStems`` also adds what keeps each index in step with that table.
"""

import sqlite3
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache

import numpy as np
from django.db import OperationalError, connection, transaction

from retrieval.archive.models import NoteStems
from retrieval.archive.rows import Ids
from retrieval.core.batching import chunks
from retrieval.core.sql import id_list, select

Stems = tuple[str, ...]

BATCH = 5000
#: This many characters of an image's stems are indexed. PostgreSQL's vectors end at a megabyte.
LONGEST = 100_000
_LOCK_NOT_AVAILABLE = "55P03"
#: For an older writer in any database of the server, or an older reader here or on a standby.
_DEAD_ROWS_ARE_KEPT = """
    SELECT pg_snapshot_xmin(pg_current_snapshot()) < %(moment)s::xid8 OR EXISTS (
        SELECT FROM (
            SELECT backend_xmin FROM pg_stat_activity
            WHERE coalesce(datname, current_database()) = current_database()
            UNION ALL SELECT xmin FROM pg_replication_slots
        ) readers (oldest) WHERE age(oldest) > age(%(moment)s::xid8::xid)
    )
"""
#: Forms that Porter's rules for English do not bring together. Stored stems depend on this list.
FORMS = """
    abdomen abdominal, atelectasis atelectases atelectatic, bronchus bronchi bronchial,
    calcaneus calcaneal calcanei, calcification calcified, clavicle clavicular,
    diagnosis diagnoses, edema oedema edematous oedematous, emphysema emphysematous,
    female woman women, femur femora femoral, fibrosis fibrotic, fibula fibular, foot feet,
    hernia herniated, hilum hila hilar, humerus humeri humeral, male man men,
    mass masses, metastasis metastases metastatic,
    nodule nodular, osteoporosis osteoporotic, patella patellar, pelvis pelvises pelves pelvic,
    phalanx phalanges phalangeal, pleura pleural, pneumothorax pneumothoraces,
    prosthesis prostheses prosthetic, radius radii, scoliosis scoliotic, sinus sinuses,
    spine spinal, stenosis stenoses stenotic, thorax thoraces thoracic, tibia tibial,
    tooth teeth, tumor tumour, ulna ulnar, vertebra vertebral
"""


def stems_of(texts: Sequence[str]) -> list[Stems]:
    """The words of each text without capitals, accents and endings."""
    same = _same_words()
    return [tuple(same.get(stem, stem) for stem in own) for own in _porter(texts)]


@cache
def _same_words() -> dict[str, str]:
    return {stem: forms[0] for forms in _porter(FORMS.split(",")) for stem in forms}


def _porter(texts: Sequence[str]) -> list[list[str]]:
    """SQLite's stemmer, which comes with Python and so serves PostgreSQL as well."""
    folded = (unicodedata.normalize("NFKC", text).casefold() for text in texts)
    found: list[list[str]] = [[] for _ in texts]
    with closing(sqlite3.connect(":memory:")) as scratch:
        scratch.executescript(
            "CREATE VIRTUAL TABLE texts USING fts5(text, content='', "
            "tokenize='porter unicode61 remove_diacritics 2');"
            "CREATE VIRTUAL TABLE stems USING fts5vocab(texts, instance)"
        )
        encoded = (text.encode(errors="replace") for text in folded)
        scratch.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(encoded))
        # The stemmer counts bytes, and may cut a character of another script in two.
        scratch.text_factory = lambda stem: stem.decode(errors="ignore")
        for at, stem in scratch.execute("SELECT doc, term FROM stems ORDER BY doc, offset"):
            found[at].append(stem)
    return found


def indexed_text(notes: Sequence[str]) -> list[str]:
    return [" ".join(stems)[:LONGEST] for stems in stems_of(notes)]


def index_notes(images: Iterable[int]) -> None:
    """Brings the index in step with these images. ``changing`` calls it in its transaction."""
    for some in chunks(images, BATCH):
        found = select(
            "SELECT id, notes, deleted, text FROM archive_image "
            "LEFT JOIN archive_notestems ON image_id = id "
            f"WHERE id IN {id_list(some)} AND (notes <> '' OR text IS NOT NULL)"
        )
        if not found:
            continue
        texts = indexed_text(["" if deleted else notes for _, notes, deleted, _ in found])
        new = {pk: text for (pk, *_, old), text in zip(found, texts, strict=True) if text != old}
        NoteStems.objects.filter(image__in=new).delete()
        NoteStems.objects.bulk_create(NoteStems(image_id=pk, text=new[pk]) for pk in new)


def noted_with(phrase: Stems) -> Ids:
    """The images of all collections whose notes have these stems in a row, held ones too."""
    words = " ".join(phrase)
    with connection.cursor() as cursor:
        # One long text is read ten times as fast as a row for each image.
        if connection.vendor == "postgresql":
            cursor.execute(
                "SELECT string_agg(image_id::text, ',') FROM archive_notestems "
                "WHERE vector @@ phraseto_tsquery('simple', %s)",
                [words],
            )
        else:
            cursor.execute(
                "SELECT group_concat(rowid) FROM archive_noteindex WHERE text MATCH %s",
                [f'"{words}"'],
            )
        return np.fromstring(cursor.fetchone()[0] or "", np.int64, sep=",")


def moment() -> str:
    """Names the present for ``rewrite_index``. On PostgreSQL it is a new transaction's id."""
    if connection.vendor == "sqlite":
        return ""
    return str(select("SELECT pg_current_xact_id()::text")[0][0])


def rewrite_index(removed_by: str) -> bool:
    """Both indexes keep a removed word in their storage until they are written anew.

    False means that the words removed by that ``moment`` cannot be erased yet.
    """
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO archive_noteindex (archive_noteindex) VALUES ('optimize')")
        return True
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(_DEAD_ROWS_ARE_KEPT, {"moment": removed_by})
            if cursor.fetchone()[0]:
                return False
            # Searches would queue behind a lock that waits for a backup.
            cursor.execute("SET LOCAL lock_timeout = '100ms'")
            cursor.execute("CLUSTER archive_notestems USING archive_notestems_pkey")
            cursor.execute("SET LOCAL lock_timeout = DEFAULT")
            cursor.execute("ANALYZE archive_notestems")
    except OperationalError as error:
        if getattr(error.__cause__, "sqlstate", "") != _LOCK_NOT_AVAILABLE:
            raise
        return False
    return True
