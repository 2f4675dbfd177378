import argparse
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from rich.console import Console
from rich.table import Table

from benchmarks import sections

#: What --quick runs unless sections are named.
QUICK = ("kernels", "textures", "queries", "interfaces")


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
    for name in options.sections or (QUICK if options.quick else known):
        print(f"Measuring {name}", file=sys.stderr)
        # In a process of its own, each has an empty data folder and nobody else's memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows = process.submit(sections.measured, name, options.quick).result()
        for row in rows:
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
