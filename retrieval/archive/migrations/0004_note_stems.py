import django.db.models.deletion
from django.db import migrations, models

from retrieval.archive.words import BATCH, indexed_text

ADD = "INSERT INTO archive_noteindex (rowid, text) VALUES (new.image_id, new.text);"
REMOVE = (
    "INSERT INTO archive_noteindex (archive_noteindex, rowid, text) "
    "VALUES ('delete', old.image_id, old.text);"
)
INDEX = {
    "sqlite": [
        "CREATE VIRTUAL TABLE archive_noteindex USING fts5(text, content='archive_notestems', "
        "content_rowid='image_id', tokenize='ascii', columnsize=0)",
        f"CREATE TRIGGER stems_added AFTER INSERT ON archive_notestems BEGIN {ADD} END",
        f"CREATE TRIGGER stems_removed AFTER DELETE ON archive_notestems BEGIN {REMOVE} END",
        f"CREATE TRIGGER stems_changed AFTER UPDATE ON archive_notestems BEGIN {REMOVE} {ADD} END",
    ],
    "postgresql": [
        "ALTER TABLE archive_notestems ADD vector tsvector "
        "GENERATED ALWAYS AS (to_tsvector('simple', text)) STORED",
        "CREATE INDEX archive_noteindex ON archive_notestems USING gin (vector)",
    ],
}


def add_index(apps, editor):
    for statement in INDEX[editor.connection.vendor]:
        editor.execute(statement)
    stems = apps.get_model("archive", "NoteStems")
    images = apps.get_model("archive", "Image")._base_manager.filter(deleted=False)
    noted, last = images.exclude(notes="").order_by("pk").values_list("pk", "notes"), 0
    while notes := dict(noted.filter(pk__gt=last)[:BATCH]):
        texts, last = indexed_text(list(notes.values())), max(notes)
        stems.objects.bulk_create(
            stems(image_id=pk, text=text) for pk, text in zip(notes, texts, strict=True)
        )


def drop_index(apps, editor):
    if editor.connection.vendor == "sqlite":
        editor.execute("DROP TABLE archive_noteindex")


class Migration(migrations.Migration):
    dependencies = [("archive", "0003_findings")]

    operations = [
        migrations.CreateModel(
            name="NoteStems",
            fields=[
                (
                    "image",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="note_stems",
                        serialize=False,
                        to="archive.image",
                    ),
                ),
                ("text", models.TextField()),
            ],
            options={"verbose_name_plural": "note stems"},
        ),
        migrations.RunPython(add_index, drop_index),
    ]
