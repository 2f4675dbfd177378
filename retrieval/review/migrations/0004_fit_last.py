from django.db import migrations, models


def forget_fits(apps, schema_editor):
    """A chore fits each collection again."""
    apps.get_model("review", "QualityCheck").objects.all().delete()


class Migration(migrations.Migration):
    dependencies = [("review", "0003_quality")]

    operations = [
        migrations.RunPython(forget_fits),
        migrations.RemoveField("qualitycheck", "fit"),
        migrations.AddField(
            "qualitycheck", "fit", models.BinaryField(default=b""), preserve_default=False
        ),
    ]
