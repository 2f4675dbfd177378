"""Runs the papers' experiments on a collection."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from django.http import HttpRequest

from features.codes import REGIONS, Level
from features.engine.values import Labels
from features.evaluation import papers
from features.evaluation.scratch import Scratch
from retrieval.evaluation.choices import read_trial
from retrieval.evaluation.trial import Refused
from retrieval.jobs.runner import Run
from retrieval.optimisation.handling import carry_out
from retrieval.optimisation.models import Reproduction

#: Between them, these compute every feature that the papers need.
EXPERIMENTS = ("dahmen-2000", "cooccurrence", "clef-baseline")


def start(given: Mapping[str, Any], request: HttpRequest | None = None) -> Reproduction:
    """``given`` holds the options of ``irma papers``. Raises Refused."""
    trial = read_trial(given, request)
    samples, _ = trial.rosters()
    if len(samples.labels(Level(trial.level)).names) < 2:
        raise Refused(f"The collection {trial.collection} needs two classes or more.")
    by_region = _mostly_regions(samples.labels(Level.REGION))
    first = replace(trial, level=Level.REGION) if by_region and not given.get("level") else trial
    owner: Any = request and request.user
    return Reproduction.queue(f"{__name__}.papers_job", first, owner, baseline_level=trial.level)


def _mostly_regions(labels: Labels) -> bool:
    """Not just any class: at this level, a word that names no region stands for itself."""
    regions = [number for number, name in enumerate(labels.names) if name in REGIONS]
    return len(regions) > 1 and bool(np.isin(labels.classes[:, 0], regions).mean() > 0.5)


def papers_job(job: Run, pk: int) -> dict[str, Any]:
    return carry_out(Reproduction, pk, partial(_figures, job))


def _figures(job: Run, study: Reproduction) -> dict[str, Any]:
    plans = [papers.plan_of(name) for name in EXPERIMENTS]
    first = study.trial.evaluator(plans, job.report)
    second = replace(study.trial, level=study.baseline_level).evaluator(plans, job.report)
    revision = study.collection.revision
    figures = job.checkpoint["figures"] if job.checkpoint.get("revision") == revision else {}

    def report(checkpoint: dict[str, Any] | None = None) -> None:
        job.report(len(figures), len(sections), "Tables and figures", checkpoint)

    scratch = Scratch(first.batch.store, report)
    sections = papers.FirstPaper(first, scratch).sections()
    sections["baseline"] = lambda: papers.baseline(scratch.evaluator(second))
    for name, compute in sections.items():
        if name not in figures:
            figures[name] = compute()
            report({"revision": revision, "figures": figures})
    samples = first.batch.samples
    return {
        "collection": study.collection.name,
        "level": study.trial.level,
        "baseline_level": study.baseline_level,
        "leave_out": study.trial.leave_out,
        "tangent_image": int(samples.ids[samples.drawn(1)[0]]),
        **figures,
    }
