"""Mixes sound values into generated requests, few of which would get past the first check."""

import re

from tests.fuzzing.installation import API

#: Stands for half of a surrogate pair, which JSON can spell but schemathesis cannot hold.
SURROGATE = "\ue000"
#: What databases, JSON and Python's parsers of numbers disagree about.
AWKWARD = [
    *("\0", "a\0b", SURROGATE, "", " ", "²", "٣", "x" * 5000, "9" * 5000, "nan", "inf", "1e999"),
    *(0, -1, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308, 1e-320, 0.5, True, None, [], {}, [[]]),
]


def ground(case, installation, chance, follows_links):
    """Without a ``chance`` the case is made wholly sound. Ids from links are left alone."""
    path = case.path.removeprefix(API)
    if not (chance and follows_links):
        ids = installation.path_parameters(path)
        # A short id or name may be that of a row that another operation needs as it is.
        short = any(re.fullmatch(r"\w{1,6}", str(each)) for each in case.path_parameters.values())
        harmless = case.method == "GET" or not short
        if not (chance and harmless and chance.random() < 0.2):
            case.path_parameters = ids
    body = installation.bodies.get((case.operation.method.upper(), path), {})
    if isinstance(body, tuple):
        body = chance.choice(body) if chance else body[0]
    query = installation.queries.get(path, {})
    # One of the two at a time, so that a refusal of the query does not hide the body.
    heads = chance and chance.random() < 0.5
    in_body = case.operation.body and (heads or not case.operation.query)
    case.query = _mixed(query, case.query or {}, None if in_body else chance, as_text=True)
    if case.operation.body:
        if any(isinstance(value, bytes) for value in body.values()):
            case.media_type = "multipart/form-data"
        elif not (chance and case.media_type) or chance.random() < 0.8:
            case.media_type = "application/json"
        as_text = case.media_type != "application/json"
        case.body = _mixed(body, case.body, chance if in_body else None, as_text)


def with_surrogates(body):
    return body.replace(rb"\ue000", rb"\ud800")


def _mixed(sound, made, chance, as_text):
    if not chance:
        return sound
    way = chance.choice(["generated", "one field", "awkward", "awkward"])
    if way == "generated":
        return made
    field = chance.choice(list(made.items())) if isinstance(made, dict) and made else None
    if field and (way == "one field" or chance.random() < 0.5):
        sound = sound | dict([field])
    if way == "one field":
        return sound
    awkward = chance.choice(AWKWARD)
    return _spoilt(sound, str(awkward) if as_text else awkward, chance) if sound else sound


def _spoilt(value, awkward, chance):
    """A copy in which one value, key, or word of a text or file is the awkward one."""
    if isinstance(value, dict) and value:
        key = chance.choice(list(value))
        if chance.random() < 0.1:
            return {str(awkward) if k == key else k: v for k, v in value.items()}
        inner = chance.random() < 0.9
        return value | {key: _spoilt(value[key], awkward, chance) if inner else awkward}
    if isinstance(value, list) and value:
        at = chance.randrange(len(value))
        return [*value[:at], _spoilt(value[at], awkward, chance), *value[at + 1 :]]
    if isinstance(value, bytes):
        text = _spoilt(value.decode("latin-1"), awkward, chance)
        return text.encode("latin-1", "replace")
    if isinstance(value, str) and len(words := list(re.finditer(r"[\w.]+", value))) > 1:
        word = chance.choice(words)
        return f"{value[: word.start()]}{awkward}{value[word.end() :]}"
    return awkward
