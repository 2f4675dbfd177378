"""Tells a patient or study id from the placeholder that stands in for one."""

import re

# Matched against the letters and digits alone, so "N/A", "No ID" and "000-000" are covered.
_PLACEHOLDER = re.compile(
    r"0*|x+|n|na|nan|nil|none|null|no(patient)?id|not(available|given|known|set|specified)"
    r"|(patient)?id|patient|unk|unknown|unbekannt|undefined|unspecified|missing|empty|blank"
    r"|default|dummy|test|anon|anonym|anonymous|anonymi[sz]ed|deidentified|redacted|removed"
)


def real_id(text: str) -> str:
    """The id without surrounding blanks, or "" for one that would join unrelated patients."""
    bare = re.sub(r"[\W_]", "", text).lower()
    return "" if _PLACEHOLDER.fullmatch(bare) else text.strip()
