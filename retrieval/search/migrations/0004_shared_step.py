from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("search", "0003_coarse_uploads"),
    ]

    operations = [
        migrations.AddField(
            model_name="query",
            name="shared_step",
            field=models.BigIntegerField(null=True),
        ),
    ]
