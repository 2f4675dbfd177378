from itertools import groupby
from operator import itemgetter

import django.db.models.deletion
from django.db import migrations, models

from retrieval.core.batching import chunks


def keep_tags_as_present(apps, schema_editor):
    database = schema_editor.connection.alias
    Finding, Findings = apps.get_model("archive", "Finding"), apps.get_model("archive", "Findings")
    tags = Finding.objects.using(database).order_by("image_id").values_list("image", "text")
    rows = (
        Findings(image_id=image, present={"imported": sorted(text for _, text in own)})
        for image, own in groupby(tags.iterator(), itemgetter(0))
    )
    for some in chunks(rows, 2000):
        Findings.objects.using(database).bulk_create(some)


class Migration(migrations.Migration):
    dependencies = [
        ("archive", "0002_identity"),
    ]

    operations = [
        migrations.AddField(
            model_name="edit",
            name="subject",
            field=models.CharField(
                choices=[("labels", "Labels"), ("findings", "Findings"), ("notes", "Notes")],
                default="labels",
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="Findings",
            fields=[
                (
                    "image",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="findings",
                        serialize=False,
                        to="archive.image",
                    ),
                ),
                ("present", models.JSONField(default=dict)),
                ("absent", models.JSONField(default=dict)),
                ("outlines", models.JSONField(default=dict)),
            ],
            options={"verbose_name_plural": "findings"},
        ),
        migrations.RunPython(keep_tags_as_present),
        migrations.DeleteModel(name="Finding"),
    ]
