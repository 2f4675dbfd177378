from django.db import migrations


class Migration(migrations.Migration):
    """PostgreSQL alters no table in the transaction that has filled one which refers to it."""

    dependencies = [("review", "0005_quality_fit")]

    operations = [migrations.RemoveField("qualitycheck", "fit")]
