import re

from django.db import migrations

BUILT_IN = {
    *("best", "castelli", "ccf", "clef-baseline", "cooccurrence", "dahmen-2000", "distortion"),
    *("distorted-tangent", "euclidean", "icons", "idm", "regions", "tamura", "tangent"),
}


def guard_runs(apps, editor):
    """Runs knew their experiments by name only, and kept matrices their runs."""
    runs, uploads, experiments, networks, jobs = (
        apps.get_model(name).objects.using(editor.connection.alias)
        for name in (
            *("evaluation.Run", "evaluation.Upload"),
            *("pipeline.Experiment", "pipeline.Network", "jobs.Job"),
        )
    )

    def access(name, created):
        if name in BUILT_IN:
            return {"guarded": False, "origin": None}
        origin = experiments.filter(name=name, created__lte=created).first()
        return {"guarded": True, "origin": origin}

    # A matrix can outlast its run, and then has only the name that the run gave it.
    for upload in uploads.select_related("matrix").defer("matrix__samples", "matrix__references"):
        if kept := re.match(r"Run \d+: ([\w-]*)", upload.name):
            uploads.filter(pk=upload.pk).update(**access(kept[1], upload.matrix.created))
    for run in runs.defer("outcomes").order_by("pk"):
        if run.network:
            fields = access(run.name, run.created)
        else:
            # Whose experiment a computed matrix came from is not known.
            parts = {pk for pk, _ in run.matrices}
            public = uploads.filter(matrix__in=parts, guarded=False).count() == len(parts)
            fields = {"guarded": not public and networks.exists(), "origin": None}
        runs.filter(pk=run.pk).update(**fields)
        uploads.filter(matrix=run.notes.get("matrix") or 0).update(**fields)
        jobs.filter(pk=run.job_id).exclude(owner=None).update(collection=run.test_collection_id)


def guard_searches(apps, editor):
    """Grid searches knew their experiments by name only."""
    searches, reproductions, experiments, jobs = (
        apps.get_model(name).objects.using(editor.connection.alias)
        for name in (
            *("evaluation.Optimisation", "evaluation.Reproduction"),
            *("pipeline.Experiment", "jobs.Job"),
        )
    )
    for search in searches.exclude(experiment__in=BUILT_IN):
        origin = experiments.filter(name=search.experiment, created__lte=search.created).first()
        searches.filter(pk=search.pk).update(guarded=True, origin=origin)
    for rows in searches, reproductions:
        for job, collection in rows.exclude(owner=None).values_list("job", "test_collection"):
            jobs.filter(pk=job).update(collection=collection)


class Migration(migrations.Migration):
    dependencies = [("evaluation", "0003_origins"), ("jobs", "0002_job_collection")]

    operations = [
        migrations.RunPython(guard_runs, migrations.RunPython.noop),
        migrations.RunPython(guard_searches, migrations.RunPython.noop),
    ]
