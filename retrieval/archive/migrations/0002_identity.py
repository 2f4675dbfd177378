import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("archive", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="image", name="former", field=models.JSONField(default=list)
        ),
        migrations.RemoveConstraint(
            model_name="image",
            name="each_picture_once",
        ),
        migrations.AddField(
            model_name="image",
            name="deleted",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="image",
            name="instance",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="image",
            name="local_patient",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="image",
            name="patient_number",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AddField(
            model_name="image",
            name="reading",
            field=models.PositiveSmallIntegerField(
                choices=[(0, "Unidentified"), (1, "Identified"), (2, "Current"), (3, "Unread")],
                default=0,
            ),
        ),
        # The stored images have got the default above, which makes a job read them again.
        migrations.AlterField(
            model_name="image",
            name="reading",
            field=models.PositiveSmallIntegerField(
                choices=[(0, "Unidentified"), (1, "Identified"), (2, "Current"), (3, "Unread")],
                default=2,
            ),
        ),
        migrations.AddField(
            model_name="image",
            name="source_instance",
            field=models.CharField(blank=True, max_length=32),
        ),
        migrations.AlterField(
            model_name="tombstone",
            name="created",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(models.F("digest"), name="images_by_picture"),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(models.F("patient_number"), name="images_by_patient_number"),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(models.F("instance"), name="images_by_instance"),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(models.F("source_instance"), name="images_by_source_instance"),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(
                models.F("id"), condition=models.Q(("deleted", True)), name="deleted_images"
            ),
        ),
        migrations.AddIndex(
            model_name="image",
            index=models.Index(models.F("reading"), name="images_by_reading"),
        ),
    ]
