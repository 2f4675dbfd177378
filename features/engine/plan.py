"""Checks a network and orders it into steps."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

from features.engine.collect import collect
from features.engine.contexts import ROOT_CONTEXT, Context, digest
from features.engine.methods import Added, Gather, Method, Port, Setting
from features.engine.network import BOX, CANDIDATES, FINDINGS, LABELS, ROOT, Network, NetworkError
from features.engine.orientation import TurnPolicy
from features.engine.types import FIT, PICTURE, PLACE, READINGS, SCALAR, VECTOR, FeatureType
from features.engine.values import Candidates, Distances, Labels, Matches, Posteriors

SOURCES = {
    ROOT: PICTURE,
    CANDIDATES: Candidates.feature_type,
    LABELS: Labels.feature_type,
    BOX: PLACE,
    FINDINGS: READINGS,
}
#: The source of a port that is not connected, by its type.
IMPLIED = {SOURCES[name]: name for name in (CANDIDATES, LABELS, BOX, FINDINGS)}
SINKS = {
    "distances": Distances.feature_type,
    "posteriors": Posteriors.feature_type,
    "strangeness": SCALAR,
    "doubt": SCALAR,
    "turns": VECTOR,
    "policy": TurnPolicy.feature_type,
    "boxes": Matches.feature_type,
}
#: The context of the first turn policy. Plans were stored before it was a method, so it is the
#: one policy that adds nothing to a plan's key.
FIRST_POLICY = Context(
    "turn_policy", "", "", version=1, settings={"turn_margin": 1.1, "strangeness_power": 0.25}
)


class Scope(StrEnum):
    """What a step has one value for."""

    IMAGE = "image"
    REFERENCES = "references"
    FIT = "fit"
    QUERY = "query"


@dataclass(frozen=True)
class Step:
    """A checked node."""

    name: str
    method: Method
    inputs: dict[str, str]
    settings: dict[str, Setting]
    type: FeatureType
    scope: Scope
    #: Whether it is a fit or follows from one.
    fitted: bool
    #: Whether it follows from labels.
    supervised: bool

    @property
    def plain(self) -> bool:
        """Whether it needs nothing but one image."""
        return self.scope is Scope.IMAGE and not self.fitted

    @property
    def is_shortlist(self) -> bool:
        return self.type == Candidates.feature_type

    @property
    def is_comparison(self) -> bool:
        """Whether its value for a pair of images can be kept in a result matrix."""
        ports = self.method.ports.values()
        return (
            self.type == Distances.feature_type
            and not self.supervised
            and any(port.gather is Gather.REFERENCES for port in ports)
            and not any(port.type == Distances.feature_type for port in ports)
        )

    def sources(self, gather: Gather) -> list[str]:
        ports = self.method.ports
        return [source for port, source in self.inputs.items() if ports[port].gather is gather]


@dataclass(frozen=True)
class Plan:
    """The steps that a network's sinks need, each after its inputs."""

    steps: dict[str, Step]
    outputs: dict[str, str]

    @classmethod
    def of(cls, network: Network) -> "Plan":
        network = network.completed()
        if "distances" not in network.outputs:
            raise NetworkError("Nothing is connected to the sink for distances.")
        plan = cls.upto(network, network.outputs.values())
        for sink, name in network.outputs.items():
            if sink not in SINKS:
                raise NetworkError(f"There is no sink named {sink}.")
            step = plan.steps.get(name)
            if step is None or step.scope is Scope.REFERENCES or not step.type.is_a(SINKS[sink]):
                raise NetworkError(f"The sink for {sink} takes {SINKS[sink].name}.", name)
        return cls(plan.steps, network.outputs)

    @classmethod
    def upto(cls, network: Network, nodes: Iterable[str]) -> "Plan":
        """A plan for some nodes of a network, which may be unfinished elsewhere."""
        steps: dict[str, Step] = {}
        for name in nodes:
            _add(network, name, steps, ())
        return cls(steps, {})

    def __getitem__(self, name: str) -> Step:
        return self.steps[name]

    @property
    def by_region(self) -> bool:
        """Whether it takes a box on the query, and finds one in each neighbour."""
        return "boxes" in self.outputs

    def in_scope(self, scope: Scope) -> list[Step]:
        return [step for step in self.steps.values() if step.scope is scope]

    @cached_property
    def stored(self) -> tuple[str, ...]:
        """The steps whose feature is kept for every image of a collection."""
        kept = set()
        for step in self.steps.values():
            for source in filter(None, map(self.steps.get, step.inputs.values())):
                gathered = step.scope is Scope.REFERENCES or step.scope is Scope.FIT
                if source.scope is Scope.IMAGE and (gathered or (source.plain and not step.plain)):
                    kept.add(source.name)
        return tuple(name for name in self.steps if name in kept)

    @cached_property
    def screens(self) -> set[str]:
        """The fits that only judge the query itself: how it is turned, and whether to trust it."""
        searching = self.needs([self.outputs["distances"], self.outputs["posteriors"]])
        return {step.name for step in self.in_scope(Scope.FIT) if step not in searching}

    @cached_property
    def shortlists(self) -> list[str]:
        return [step.name for step in self.steps.values() if step.is_shortlist]

    def among(self, candidates: Candidates, exhaustive: bool = True) -> dict[str, Candidates]:
        """A query's candidates as values. When exhaustive, they stand in for every shortlist."""
        return dict.fromkeys([CANDIDATES, *(self.shortlists if exhaustive else ())], candidates)

    def for_size(self, images: int) -> "Plan":
        """Without the shortlists that so few images never reach, nor what only those need."""
        steps: dict[str, Step] = {}
        bypass: dict[str, str] = {}
        for step in self.steps.values():
            inputs = {port: bypass.get(source, source) for port, source in step.inputs.items()}
            steps[step.name] = replace(step, inputs=inputs)
            if step.is_shortlist and images <= int(step.settings.get("above", -1)):
                bypass[step.name] = inputs["candidates"]
        if not bypass:
            return self
        needed = Plan(steps, self.outputs).needs(self.outputs.values())
        return Plan({step.name: step for step in needed}, self.outputs)

    @cached_property
    def key(self) -> str:
        """Identifies what the plan computes, whatever it is fitted to."""
        contexts = self.contexts({step.name: "" for step in self.in_scope(Scope.FIT)})
        keys, outputs = {name: c.key for name, c in contexts.items()}, dict(self.outputs)
        if "policy" in outputs and keys[outputs["policy"]] == FIRST_POLICY.key:
            del keys[outputs.pop("policy")]
        return digest(keys, outputs)

    @cached_property
    def wiring(self) -> str:
        """What ``key`` leaves out: which candidates each step is given."""
        return digest({step.name: step.inputs for step in self.steps.values()})

    def needs(self, targets: Iterable[str], known: Container[str] = ()) -> list[Step]:
        """The steps on the way to the targets, in order. The way ends at a known step."""
        wanted = set(targets)
        for step in reversed(self.steps.values()):
            if step.name in wanted and step.name not in known:
                wanted.update(step.inputs.values())
        return [step for step in self.steps.values() if step.name in wanted]

    def contexts(self, salts: Mapping[str, str]) -> dict[str, Context]:
        """The context of each step all of whose fits have a salt."""
        contexts = {ROOT: ROOT_CONTEXT}
        for step in self.steps.values():
            # Candidates choose which distances are computed, and never change one.
            inputs = {
                port: source
                for port, source in step.inputs.items()
                if source not in (BOX, FINDINGS)
                and step.method.ports[port].type not in (SOURCES[CANDIDATES], SOURCES[LABELS])
            }
            unfitted = step.scope is Scope.FIT and step.name not in salts
            if not unfitted and all(source in contexts for source in inputs.values()):
                known = {port: contexts[source] for port, source in inputs.items()}
                contexts[step.name] = _context(step, known, salts.get(step.name, ""))
        return contexts


def _context(step: Step, inputs: dict[str, Context], salt: str) -> Context:
    method = step.method
    if method.caption:
        captions = [method.caption(**step.settings)]
    else:
        defaults = {name: parameter.default for name, parameter in method.parameters.items()}
        captions = [f"{k}={v}" for k, v in step.settings.items() if v != defaults[k]]
    # Spelling out every input would double the name at each distance and fit.
    first = list(inputs.values())[: None if step.plain or len(inputs) < 2 else 1]
    # By key, as comparing contexts walks every path through their lineage.
    named = {c.key for c in first}
    rest = [
        c.method for c in inputs.values() if c.key not in named and c.method != collect.__name__
    ]
    name = f"{method.name}({', '.join([c.name for c in first] + rest + captions)})"
    salt += method.fingerprint(**step.settings) if method.fingerprint else ""
    settings = {k: v for k, v in step.settings.items() if method.parameters[k].added != Added(v)}
    return Context(method.name, step.type.name, name, method.version, settings, inputs, salt)


def _add(network: Network, name: str, steps: dict[str, Step], path: tuple[str, ...]) -> None:
    if name in steps or name in SOURCES:
        return
    if name in path:
        raise NetworkError("It feeds itself through a cycle.", name)
    if name not in network.nodes:
        raise NetworkError(f"There is no node named {name}.", path[-1] if path else None)
    method = network.method(name)
    try:
        settings, inputs = _read(method, network.nodes[name])
    except ValueError as error:
        raise NetworkError(str(error), name) from None
    for source in inputs.values():
        _add(network, source, steps, (*path, name))
    before = [steps[source] for source in inputs.values() if source in steps]
    scope = _scope(method, inputs, before)
    for port, source in inputs.items():
        if problem := _mismatch(method.ports[port], scope, source, steps.get(source)):
            raise NetworkError(f"Its input {port} {problem}.", name)
    steps[name] = Step(
        name,
        method,
        inputs,
        settings,
        type=before[0].type if scope is Scope.REFERENCES else method.output.type,
        scope=scope,
        fitted=scope is Scope.FIT or any(step.fitted for step in before),
        supervised=LABELS in inputs.values() or any(step.supervised for step in before),
    )


def _read(method: Method, node: Mapping[str, Setting]) -> tuple[dict[str, Setting], dict[str, str]]:
    """A node's parameters, defaults included, and the sources of the ports that it reads."""
    for key in node.keys() - {"method", *method.ports, *method.parameters}:
        raise ValueError(f"{method.name} has no input or parameter named {key}.")
    settings = {k: p.clean(node.get(k, p.default)) for k, p in method.parameters.items()}
    inputs = {}
    for port in method.ports.values():
        if port.when and settings[port.when.parameter] != port.when.value:
            continue
        if source := node.get(port.name, IMPLIED.get(port.type)):
            inputs[port.name] = str(source)
        elif port.when or not port.optional:
            raise ValueError(f"Its input {port.name} is not connected.")
    return settings, inputs


def _scope(method: Method, inputs: Mapping[str, str], before: list[Step]) -> Scope:
    if method.function is collect:
        return Scope.REFERENCES
    if method.output.type.is_a(FIT):
        return Scope.FIT
    if method.output.type == TurnPolicy.feature_type:
        return Scope.QUERY
    per_image = all(step.scope in (Scope.IMAGE, Scope.FIT) for step in before)
    return (
        Scope.IMAGE if per_image and not {*IMPLIED.values()} & {*inputs.values()} else Scope.QUERY
    )


def _mismatch(port: Port, scope: Scope, name: str, source: Step | None) -> str | None:
    """Why a source cannot feed a port, if it cannot."""
    given = source.type if source else SOURCES[name]
    if not given.is_a(port.type):
        return f"takes {port.type.name}, but {name} gives {given.name}"
    collected = source is not None and source.scope is Scope.REFERENCES
    if collected != (port.gather is Gather.REFERENCES):
        return "cannot take collected features" if collected else "takes the output of collect"
    if name == ROOT and scope is not Scope.IMAGE:
        return "cannot take ROOT, whose size differs from image to image: scale it first"
    if source and scope is Scope.REFERENCES and source.scope is not Scope.IMAGE:
        return f"takes a feature of one image, which {name} is not"
    kept = scope is Scope.REFERENCES or port.gather is Gather.SAMPLE
    if source and kept and source.scope is Scope.IMAGE and source.supervised:
        return f"is kept for every image, so it cannot depend on labels as {name} does"
    return None
