from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("pipeline", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="fit",
            name="outdated",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="resultmatrix",
            name="outdated",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
