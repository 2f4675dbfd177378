from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("review", "0001_initial"),
    ]

    operations = [
        migrations.RemoveConstraint(model_name="proposal", name="one_proposal_each"),
        migrations.RenameField(model_name="proposal", old_name="labels", new_name="value"),
        migrations.AddField(
            model_name="proposal",
            name="subject",
            field=models.CharField(
                choices=[("labels", "Labels"), ("findings", "Findings"), ("notes", "Notes")],
                default="labels",
                max_length=10,
            ),
        ),
        migrations.AddConstraint(
            model_name="proposal",
            constraint=models.UniqueConstraint(
                models.F("image"), models.F("author"), models.F("subject"), name="one_proposal_each"
            ),
        ),
    ]
