from django.db import migrations


def pin_collections(apps, editor):
    """Imports, their jobs and PACS sources knew their collections by name only."""
    alias = editor.connection.alias
    imports, bindings, collections, jobs = (
        apps.get_model(name).objects.using(alias)
        for name in ("ingest.Import", "ingest.Binding", "archive.Collection", "jobs.Job")
    )
    ids, latest = dict(collections.values_list("name", "pk")), {}
    for record in imports.order_by("pk").only("chosen", "collection"):
        name = record.chosen["collection"]
        if not (collection := record.collection_id or ids.get(name)):
            continue
        if record.chosen.get("from_pacs"):
            latest[record.chosen["source"], name] = collection
        elif not record.collection_id:
            imports.filter(pk=record.pk).update(
                chosen=record.chosen | {"collection_id": collection}
            )
        own = jobs.filter(handler__startswith="retrieval.ingest.", arguments__record=record.pk)
        own.update(collection=collection)
    for (source, name), collection in latest.items():
        bindings.create(source=source, name=name, collection_id=collection)


class Migration(migrations.Migration):
    dependencies = [("ingest", "0002_binding"), ("jobs", "0002_job_collection")]

    operations = [migrations.RunPython(pin_collections, migrations.RunPython.noop)]
