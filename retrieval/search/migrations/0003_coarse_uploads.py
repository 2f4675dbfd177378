from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("search", "0002_upload_metadata"),
    ]

    operations = [
        migrations.AddField(
            model_name="query",
            name="coarse",
            field=models.JSONField(null=True),
        ),
    ]
