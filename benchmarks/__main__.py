import argparse
import pkgutil
import sys
from importlib import import_module

from rich.console import Console
from rich.table import Table

from benchmarks import sections


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Measure IRMA against its peers. The exit status is 1 if a bar is missed.",
    )
    parser.add_argument("--quick", action="store_true", help="smaller inputs and fewer repeats")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(known))
    options = parser.parse_args()
    if unknown := sorted(set(options.sections) - set(known)):
        parser.error(f"no section is called {', '.join(unknown)}; choose from {', '.join(known)}")

    table, missed = Table("what", "ours", "peer or floor", "ratio", "bar"), False
    for name in options.sections or known:
        section = import_module(f"{sections.__name__}.{name}")
        if getattr(section, "ON_REQUEST", False) and not options.sections:
            continue
        print(f"Measuring {name}", file=sys.stderr)
        for row in section.rows(options.quick):
            missed |= not row.met
            ratio = "" if row.ratio is None else f"{row.ratio:.2f}x"
            bar = row.bar if row.met else f"{row.bar} MISSED"
            table.add_row(
                row.what, row.ours, row.peer, ratio, bar, style=None if row.met else "red"
            )
        table.add_section()
    Console(markup=False, width=None if sys.stdout.isatty() else 140).print(table)
    return int(missed)


sys.exit(main())
