"""The network of the findings' models, and how it shares an experiment's pass of the encoder."""

from dataclasses import replace
from functools import cache

from features.encoder.registry import DEFAULT
from features.engine.network import ROOT, Network, Node
from features.engine.plan import Plan

FILM, FRAME, TEXTURE, GRID, MODELS = "film", "frame", "texture", "grid", "models"


@cache
def findings_plan(encoder: str = DEFAULT) -> Plan:
    nodes: dict[str, Node] = {
        FILM: {"method": "trim", "picture": ROOT},
        FRAME: {"method": "film_frame", "picture": ROOT},
        TEXTURE: {"method": "token_texture", "picture": FILM, "encoder": encoder},
        GRID: {"method": "token_grid", "picture": FILM, "encoder": encoder},
        MODELS: {"method": "finding_models", "textures": TEXTURE},
    }
    return Plan.upto(Network(nodes, {}), nodes)


def encoder_of(plan: Plan) -> str:
    """The first encoder that a plan uses, or else the default."""
    named = (step.settings.get("encoder") for step in plan.steps.values())
    return str(next(filter(None, named), DEFAULT))


def film_of(plan: Plan) -> str | None:
    """The step of a plan that gives the same picture as FILM, if it has one."""
    film = findings_plan()[FILM]
    same = (s for s in plan.steps.values() if (s.method, s.inputs) == (film.method, film.inputs))
    return next((step.name for step in same), None)


def with_texture(plan: Plan, findings: Plan) -> Plan:
    """An experiment's plan whose stored steps include the texture, from the same film."""
    # A user's node cannot have a space in its name.
    names = {ROOT: ROOT} | {name: f"findings {name}" for name in findings.steps}
    names[FILM] = film_of(plan) or names[FILM]
    steps = dict(plan.steps)
    for step in findings.needs([MODELS]):
        inputs = {port: names.get(source, source) for port, source in step.inputs.items()}
        steps.setdefault(names[step.name], replace(step, name=names[step.name], inputs=inputs))
    return Plan(steps, plan.outputs)
