from django.db import migrations

NAMES = {
    "retrieval.evaluation.runs.evaluation_job": "evaluate",
    "retrieval.pacs.watching.folder_job": "watch-folder",
    "retrieval.pacs.body_parts.check_job": "check-body-parts",
    "retrieval.pacs.fetching.search_job": "pull-dicomweb",
    "retrieval.review.predicting.categorising_job": "categorise",
    "retrieval.pipeline.shared_matrices.share_job": "matrix-shard",
    "retrieval.pipeline.sharing.share_job": "feature-shard",
    "retrieval.pipeline.preparation.preparation_job": "prepare",
    "retrieval.pipeline.running.run_job": "run-experiment",
    "retrieval.pipeline.encoder.download_job": "download-encoder",
    "retrieval.ingest.importing.import_job": "import",
    "retrieval.ingest.importing.share_job": "import-shard",
    "retrieval.ingest.undoing.undo_job": "undo-import",
    "retrieval.optimisation.optimising.search_job": "grid-search",
    "retrieval.optimisation.reproducing.papers_job": "papers",
    "retrieval.regions.naming.carry_name": "carry-name",
    "retrieval.regions.indexing.refit": "index-regions",
    "retrieval.operations.clearing.clearing_job": "clear-deleted",
}


def rename_handlers(apps, editor):
    """Jobs were stored under the module paths of their handlers."""
    jobs = apps.get_model("jobs.Job").objects.using(editor.connection.alias)
    for path, name in NAMES.items():
        jobs.filter(handler=path).update(handler=name)


class Migration(migrations.Migration):
    # The migrations that recognise jobs by their paths come first.
    dependencies = [("jobs", "0003_collections_of_jobs"), ("ingest", "0003_pin_collections")]

    operations = [migrations.RunPython(rename_handlers, migrations.RunPython.noop)]
