from django.db import migrations


def find_collections(apps, editor):
    """Most jobs name their collection in their arguments. The others' apps have migrations."""
    alias = editor.connection.alias
    jobs = apps.get_model("jobs.Job").objects.using(alias)
    for pk in (
        apps.get_model("archive.Collection").objects.using(alias).values_list("pk", flat=True)
    ):
        jobs.filter(arguments__collection=pk).update(collection=pk)
    # Everyone who sees the collection may watch these, and the experiment may be private.
    jobs.filter(owner=None, title__startswith="Preparing ").update(title="Preparing the search")
    jobs.filter(owner=None, handler__endswith=".run_job").update(collection=None)
    jobs.filter(handler__endswith=".share_job").update(collection=None)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0002_job_collection")]

    operations = [migrations.RunPython(find_collections, migrations.RunPython.noop)]
