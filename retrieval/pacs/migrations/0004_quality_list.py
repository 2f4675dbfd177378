from django.db import migrations


def move_to_quality_list(apps, schema_editor):
    """The last report on body parts is listed until the first quality check replaces it."""
    alias, suspicion = schema_editor.connection.alias, apps.get_model("review", "Suspicion")
    rows = apps.get_model("pacs", "Disagreement").objects.using(alias).select_related("image")
    suspicion.objects.using(alias).all().delete()  # An interrupted upgrade runs this again.
    suspicion.objects.using(alias).bulk_create(
        suspicion(
            collection_id=row.image.collection_id,
            image_id=row.image_id,
            kind="wrong-body-part",
            score=row.probability,
            stated=row.image.metadata.get("body_part", "").casefold(),
            likely=row.predicted,
        )
        for row in rows
    )


class Migration(migrations.Migration):
    # PostgreSQL alters no table in a transaction that has deferred checks of it.
    atomic = False

    dependencies = [("pacs", "0003_opened_film"), ("review", "0003_quality")]

    operations = [
        migrations.RunPython(move_to_quality_list, migrations.RunPython.noop, atomic=True),
        migrations.DeleteModel(name="Disagreement"),
    ]
