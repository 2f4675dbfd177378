from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from retrieval.jobs.models import Job
from retrieval.pipeline.experiments import find
from retrieval.pipeline.index import Index
from retrieval.pipeline.models import Context, Feature, Fit
from retrieval.pipeline.preparation import prepare
from retrieval.pipeline.prune import prune_superseded
from tests.archive_fixtures import add_file, phantom_file
from tests.workbench.helpers import PCA, irma, key_of, save


def test_only_what_no_experiment_needs_is_removed(collection):
    row = save("axes", PCA)
    irma("run_experiment", "axes")
    assert irma("prune") == {"contexts": 0, "features": 0, "fits": 0, "matrices": 0}
    projected = key_of("project(")
    row.delete()
    assert irma("prune", "--dry-run")["features"] == 24
    assert projected in Index.all()
    assert irma("prune")["features"] == 24
    assert projected not in Index.all()
    again = irma("run_experiment", "icons")
    assert (again["computed"], again["refitted"]) == (0, [])


def test_what_cannot_be_computed_again_stays(collection, new_version):
    new_version("stretch")
    assert irma("prune")["features"] == 0


def test_nothing_is_removed_while_a_job_runs(collection):
    Job.objects.create(handler="any", title="Evaluation 1", state="running", holder="elsewhere")
    with pytest.raises(CommandError, match="Evaluation 1"):
        irma("prune")


def test_chore_removes_a_superseded_fit_and_its_features_after_a_day(collection):
    save("axes", PCA)
    irma("run_experiment", "axes")
    old = key_of("project(")
    add_file(collection, phantom_file("chest", 9)[0])
    prepare(collection, find("axes").plan, refit=True)
    projected = Feature.objects.filter(context__method="project")
    prune_superseded()
    assert projected.count() == 24 + 25
    Context.objects.update(created=timezone.now() - timedelta(days=2))
    prune_superseded()
    assert (projected.count(), Fit.objects.filter(context__method="pca").count()) == (25, 1)
    assert old not in Index.all()
    assert irma("run_experiment", "axes")["computed"] == 0
