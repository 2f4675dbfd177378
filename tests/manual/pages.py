"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]}
#: A shell line that runs `irma`, perhaps with variables, into a variable or into a file.
IRMA = re.compile(
    r"""(?P<variables>(?:\w+=[^\s"$]+\ )*)
    (?:(?P<variable>\w+)="?(?P<prefix>[^$]*)\$\()?
    irma\ (?P<arguments>[^>)]*)
    (?:\)"?|>\ (?P<file>\S+))?""",
    re.X,
)


def text(page):
    return PAGES[page].read_text("utf-8")


def examples(page):
    """Each Python block, and each shell line that runs `irma` or `curl`, as (kind, code)."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text(page), re.M | re.S):
        if language == "python":
            yield language, block
        elif language in ("sh", ""):
            for line in re.sub(r" +#.*|\\\n", "", block).splitlines():
                if line.startswith("curl "):
                    yield "curl", line
                elif IRMA.match(line):
                    yield "irma", line
