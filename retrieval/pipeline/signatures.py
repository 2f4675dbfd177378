"""The features that the quality checks read, and how an import computes them on its way."""

from dataclasses import replace

from features.engine.executor import Model
from features.engine.network import ROOT
from features.engine.plan import Plan, Scope
from features.quality.network import STORED, quality_plan
from retrieval.archive.models import Collection
from retrieval.pipeline.experiments import wanted_default


def checks_encoder(collection: Collection) -> str | None:
    """That of its default experiment. A collection that searches without one is checked without."""
    settings = (step.settings for step in wanted_default(collection).plan.steps.values())
    return next((str(each["encoder"]) for each in settings if "encoder" in each), None)


def checks_plan(collection: Collection) -> Plan:
    return quality_plan(checks_encoder(collection))


def stored_steps(checks: Plan) -> list[str]:
    return [name for name in STORED if name in checks.steps]


def with_signatures(plan: Plan, checks: Plan) -> Plan:
    """An experiment's plan whose stored steps include those of the checks. None is there twice."""
    known = {context.key: name for name, context in Model(plan).contexts.items()}
    steps, names, contexts = dict(plan.steps), {ROOT: ROOT}, Model(checks).contexts
    for step in checks.needs(stored_steps(checks)):
        # A user's node cannot have a space in its name.
        name = names[step.name] = known.get(contexts[step.name].key, f"quality {step.name}")
        inputs = {port: names[source] for port, source in step.inputs.items()}
        steps.setdefault(name, replace(step, name=name, inputs=inputs))
    # A step is stored if another one collects it.
    for collector in list(plan.in_scope(Scope.REFERENCES))[:1]:
        for name in stored_steps(checks):
            added = f"quality {name} collected"
            steps[added] = replace(collector, name=added, inputs={"feature": names[name]})
    return Plan(steps, plan.outputs)
