"""The ``irma`` command: Django's command line, on a data folder that is ready to use."""

import ast
import os
import sys
from pathlib import Path

# These need no tables, or repair what `prepare` would stop at.
_WITHOUT_DATABASE = {
    "adopt_patient_key",
    "check",
    "help",
    "makemigrations",
    "migrate",
    "showmigrations",
    "spectacular",
    "sqlmigrate",
    "squashmigrations",
}
_HELP_FLAGS = {"-h", "--help"}


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] in _HELP_FLAGS:
        print(_overview())
    elif arguments == ["--version"]:
        from importlib.metadata import version

        print(version("irma-web"))
    else:
        _run(arguments)


def _run(arguments: list[str]) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "irma_web.settings"
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import CommandError, execute_from_command_line

    from irma_web.database import prepare
    from irma_web.folder import require_data_folder
    from retrieval.core.errors import outage

    try:
        if arguments[0] == "backup" and _HELP_FLAGS.isdisjoint(arguments):
            require_data_folder()
        django.setup()
        if arguments[0] not in _WITHOUT_DATABASE and _HELP_FLAGS.isdisjoint(arguments):
            prepare(arguments[0])
            from retrieval.operations.audit import audit_command  # It needs the apps loaded.

            audit_command(arguments[0])
        execute_from_command_line(["irma", *arguments])
    except (ImproperlyConfigured, CommandError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except Exception as error:
        if not outage(error):
            raise
        sys.exit(outage(error))


def _overview() -> str:
    """Reads the commands' source instead of importing them, which takes seconds."""
    root = Path(__file__).parent.parent
    pattern = "management/commands/[!_]*.py"
    files = [*root.glob(f"irma_web/{pattern}"), *root.glob(f"retrieval/*/{pattern}")]
    files.sort(key=lambda file: (file.stem != "serve", file.stem))
    return "\n".join(
        [
            "usage: irma COMMAND [OPTIONS]",
            "",
            "Find radiographs by example.",
            "",
            *(f"  {file.stem:<19}{_summary(file)}" for file in files),
            "",
            "`irma COMMAND --help` shows a command's options.",
            "`irma help` also lists Django's own commands, such as changepassword and check.",
        ]
    )


def _summary(command: Path) -> str:
    """The first sentence of a command's ``help``."""
    for node in ast.walk(ast.parse(command.read_bytes())):
        match node:
            case ast.Assign(targets=[ast.Name(id="help")], value=ast.Constant(value=str(text))):
                return text.split(". ")[0].removesuffix(".")
    return ""
