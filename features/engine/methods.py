"""Methods: typed functions whose ports and parameters are read from their signatures.

Positional arguments are ports, keyword-only arguments are parameters, and the docstring is the
description::

    @method()
    def invert(picture: Picture, *, white: Annotated[int, Range(1, 255)] = 255) -> Picture:
        '''The negative of a picture.'''
"""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from features.engine.types import FeatureType, Fit
from features.engine.values import References, Sample
from features.errors import UserError

ENTRY_POINTS = "irma.methods"

Setting = bool | int | float | str
Function = TypeVar("Function", bound=Callable[..., Any])


class Gather(StrEnum):
    """Whose values a port takes."""

    ONE = "one"
    REFERENCES = "references"
    SAMPLE = "sample"


@dataclass(frozen=True)
class Range:
    """Annotates a numeric parameter with its lowest and highest value."""

    low: float
    high: float


@dataclass(frozen=True, eq=False)
class OneOf:
    """Annotates a parameter that names an entry of a registry, which may still grow."""

    names: Collection[str]


@dataclass(frozen=True)
class Added:
    """Annotates a parameter that a method gained later, with the value that it had in effect.

    That value stays out of a context, so the features that were stored before remain valid.
    """

    former: Setting


@dataclass(frozen=True)
class When:
    """Annotates an optional port that is read only while a parameter has the given value."""

    parameter: str
    value: Setting


@dataclass(frozen=True)
class Port:
    name: str
    type: FeatureType
    gather: Gather = Gather.ONE
    optional: bool = False
    when: When | None = None


@dataclass(frozen=True)
class Parameter:
    name: str
    type: type
    default: Setting
    choices: Collection[Setting] = ()
    range: Range | None = None
    added: Added | None = None

    def clean(self, given: Setting) -> Setting:
        """The given value, or its text, in this parameter's type. Raises ValueError."""
        text = str(given).strip()
        try:
            value = _TRUTH[text.lower()] if self.type is bool else self.type(text)
        except (KeyError, ValueError):
            raise ValueError(f"{self.name} must be {_KINDS[self.type]}, not {text!r}.") from None
        if self.choices and value not in self.choices:
            choices = ", ".join(map(str, self.choices))
            raise ValueError(f"{self.name} must be one of {choices}, not {text!r}.")
        if self.range and not self.range.low <= value <= self.range.high:
            low, high = self.range.low, self.range.high
            raise ValueError(f"{self.name} must be from {low:.10g} to {high:.10g}, not {text}.")
        if self.type is float and not math.isfinite(value):
            raise ValueError(f"{self.name} must be a finite number, not {text}.")
        return value


_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True, eq=False)
class Method:
    name: str
    version: int
    function: Callable[..., Any]
    ports: Mapping[str, Port]
    parameters: Mapping[str, Parameter]
    output: Port
    #: Turns the parameters into their part of a context's name, such as ``32x32``.
    caption: Callable[..., str] | None = None
    #: Identifies what the results depend on besides the code, such as an encoder's weights.
    #: It takes the parameters, and raises ``Unavailable`` while that is missing.
    fingerprint: Callable[..., str] | None = None
    #: For a fit that chooses an image for each class: takes the fit and, by class, the sampled
    #: features of the image that a person picked instead. Returns the fit with those in it.
    apply_picks: Callable[..., Fit] | None = None

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling the function imports its module alone, which registers it.
        return _method_of, (self.function,)


class Unavailable(UserError):
    """A method lacks something that it needs on this machine. The message says what to do."""


_registered: dict[str, Method] = {}


def _method_of(function: Callable[..., Any]) -> Method:
    return _registered[function.__name__]


def method(
    *,
    version: int = 1,
    caption: Callable[..., str] | None = None,
    fingerprint: Callable[..., str] | None = None,
    apply_picks: Callable[..., Fit] | None = None,
) -> Callable[[Function], Function]:
    """Register a function under its name. Raise ``version`` whenever its results change."""

    def register(function: Function) -> Function:
        hints = get_type_hints(function, include_extras=True)
        ports, parameters = {}, {}
        for name, argument in inspect.signature(function).parameters.items():
            if argument.kind is argument.KEYWORD_ONLY:
                parameters[name] = _parameter(name, hints[name], argument.default)
            else:
                ports[name] = _port(name, hints[name])
        name = function.__name__
        if name in _registered and _registered[name].function.__module__ != function.__module__:
            raise ValueError(f"A method named {name} is registered already.")
        output = _port("output", hints["return"])
        _registered[name] = Method(
            name, version, function, ports, parameters, output, caption, fingerprint, apply_picks
        )
        return function

    return register


@cache
def catalogue() -> Mapping[str, Method]:
    """Every method by name: the built-in ones, and those of installed packages."""
    import_module("features.builtin")
    for entry in entry_points(group=ENTRY_POINTS):
        entry.load()
    return _registered


def _port(name: str, hint: Any) -> Port:
    found: dict[str, Any] = {}
    pending = [hint]
    while pending:
        hint = pending.pop()
        origin, arguments = get_origin(hint), get_args(hint)
        if isinstance(hint, FeatureType):
            found["type"] = hint
        elif isinstance(hint, When):
            found["when"] = hint
        elif hint is NoneType:
            found["optional"] = True
        elif origin in (References, Sample):
            found["gather"] = Gather.SAMPLE if origin is Sample else Gather.REFERENCES
            pending += arguments
        elif origin in (Annotated, Union, UnionType):
            pending += arguments
        elif hasattr(hint, "feature_type"):
            found["type"] = hint.feature_type
    if "type" not in found:
        raise TypeError(f"{name} is not annotated with a feature type.")
    return Port(name, **found)


def _parameter(name: str, hint: Any, default: Setting) -> Parameter:
    if default is inspect.Parameter.empty:
        raise TypeError(f"The parameter {name} needs a default.")
    hint, *extras = get_args(hint) if get_origin(hint) is Annotated else [hint]
    marks = {type(extra): extra for extra in extras}
    choices = marks[OneOf].names if OneOf in marks else ()
    if get_origin(hint) is Literal:
        hint, choices = type(default), get_args(hint)
    return Parameter(name, hint, hint(default), choices, marks.get(Range), marks.get(Added))
