from django.db import migrations, models


def move_fits(apps, schema_editor):
    alias = schema_editor.connection.alias
    fits = apps.get_model("review", "QualityFit").objects.using(alias)
    for state in apps.get_model("review", "QualityCheck").objects.using(alias).iterator(1):
        fits.create(state=state, value=state.fit)


class Migration(migrations.Migration):
    dependencies = [("review", "0004_fit_last")]

    operations = [
        migrations.CreateModel(
            "QualityFit",
            [
                (
                    "state",
                    models.OneToOneField(
                        "review.qualitycheck",
                        models.CASCADE,
                        primary_key=True,
                        serialize=False,
                        related_name="stored",
                    ),
                ),
                ("value", models.BinaryField()),
            ],
        ),
        migrations.RunPython(move_fits),
    ]
