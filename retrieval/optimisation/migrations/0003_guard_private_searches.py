from django.db import migrations

BUILT_IN = {
    *("best", "castelli", "ccf", "clef-baseline", "cooccurrence", "dahmen-2000", "distortion"),
    *("distorted-tangent", "euclidean", "icons", "idm", "regions", "tamura", "tangent"),
}


def guard_searches(apps, editor):
    """Grid searches knew their experiments by name only."""
    searches, reproductions, experiments, jobs = (
        apps.get_model(name).objects.using(editor.connection.alias)
        for name in (
            *("optimisation.Optimisation", "optimisation.Reproduction"),
            *("pipeline.Experiment", "jobs.Job"),
        )
    )
    for study in searches.exclude(experiment__in=BUILT_IN):
        origin = experiments.filter(name=study.experiment, created__lte=study.created).first()
        searches.filter(pk=study.pk).update(guarded=True, origin=origin)
    for studies in searches, reproductions:
        for job, collection in studies.exclude(owner=None).values_list("job", "test_collection"):
            jobs.filter(pk=job).update(collection=collection)


class Migration(migrations.Migration):
    dependencies = [("optimisation", "0002_origins"), ("jobs", "0002_job_collection")]

    operations = [migrations.RunPython(guard_searches, migrations.RunPython.noop)]
