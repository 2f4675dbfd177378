from django.db import migrations


def to_lists(apps, schema_editor):
    """An import may have several tables, and several columns of ids and of labels."""
    for record in apps.get_model("ingest", "Import").objects.only("chosen").iterator():
        for name in ("labels", "id_column", "label_column"):
            if isinstance(value := record.chosen.get(name), str):
                record.chosen[name] = [value] if value else []
        record.save(update_fields=["chosen"])


class Migration(migrations.Migration):
    dependencies = [("ingest", "0004_identity")]
    operations = [migrations.RunPython(to_lists, migrations.RunPython.noop)]
