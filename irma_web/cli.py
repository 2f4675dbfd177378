"""The ``irma`` command: Django's command line, on a data folder that is ready to use."""

import atexit
import gc
import os
import sys

#: It is written out, because loading every command takes a second and sets up a data folder.
OVERVIEW = """\
usage: irma COMMAND [OPTIONS]

Find radiographs by example.

  serve              Start the web server and its worker
  adopt_patient_key  Go on with a new patient key after the old one was lost
  backup             Write the database, files and keys into one file
  categorise         Predict the categories of unlabelled images now
  create_token       Print a new API token
  delete_images      Delete images for good, with all that was derived from them
  delete_patient     Delete a patient's images from all collections for good
  demo               Add the collection of synthetic phantoms, or remove it
  download_encoder   Download an encoder now
  evaluate           Measure how well an experiment classifies the labelled images
  export_audit       Print the audit log as CSV
  export_cohort      Write the images that match as a ZIP, with pseudonyms
  export_labels      Print a collection's labels as a CSV file
  export_xml         Print an experiment, a network or the methods as XML
  find               List the images that match words and filters
  groups             List groups of like unlabelled images, and duplicates
  import_archive     Import a folder, ZIP or tar of radiographs
  import_dicomweb    Import from a configured PACS, by DICOMweb, C-GET or C-MOVE
  import_xml         Save the network or the experiment of an XML file
  insert_features    Store features that were computed elsewhere
  matrices           List result matrices, or import or export one as an .npz file
  optimize           Search a grid of parameters and weights
  papers             Regenerate the tables and figures of both papers on a collection
  prune              Remove the features that no experiment uses
  quality            List the images that are probably misfiled, mirrored, copies or junk
  query              Find the neighbours and class posteriors of image files
  receive_dicom      Receive images from a PACS
  redo_deletions     After a restore, delete again what a deletions.log lists
  restore            Fill an empty data folder and database from a backup
  run_experiment     Compute what an experiment lacks for a collection
  score              Score a file of predicted IRMA codes as ImageCLEF does
  status             Show the state of the installation and its collections
  verify_archive     Check the archive, and repair what can be repaired
  worker             Run jobs, such as imports

`irma COMMAND --help` shows a command's options.
`irma help` also lists Django's own commands, such as changepassword and check."""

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
        print(OVERVIEW)
    elif arguments == ["--version"]:
        from importlib.metadata import version

        print(version("irma-web"))
    else:
        _run(arguments)


def _run(arguments: list[str]) -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "irma_web.settings"
    # This spares Python's last search for garbage among Django's and Numba's objects, which takes
    # a quarter of a short command's time.
    atexit.register(gc.freeze)
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import CommandError, execute_from_command_line

    from features.allocation import keep_buffers
    from irma_web.database import prepare
    from irma_web.folder import require_data_folder
    from retrieval.core.errors import outage

    keep_buffers(largest=False)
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
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would flush again at exit, and fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except Exception as error:
        if not outage(error):
            raise
        sys.exit(outage(error))
