import hashlib

from django.db import migrations, models


def bury_local_patients(apps, editor):
    """An unfinished import now files a table's ids under its collection, and so must tombstones."""
    imports, tombstones = (
        apps.get_model(name).objects.using(editor.connection.alias)
        for name in ("ingest.Import", "archive.Tombstone")
    )
    unfinished = imports.filter(stage="started").exclude(collection=None)
    stored = list(tombstones.all())
    for uuid, created in unfinished.values_list("collection__uuid", "created"):
        for old in (each for each in stored if each.created >= created):
            mark = hashlib.sha256(f"{uuid}|{old.mark}".encode()).hexdigest()[:32]
            tombstones.get_or_create({"created": old.created}, mark=mark)


class Migration(migrations.Migration):
    dependencies = [("ingest", "0003_pin_collections"), ("archive", "0002_identity")]

    operations = [
        migrations.AddField(
            model_name="import", name="erased_words", field=models.JSONField(default=list)
        ),
        migrations.RunPython(bury_local_patients, migrations.RunPython.noop),
    ]
