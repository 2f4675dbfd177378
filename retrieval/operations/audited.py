"""What the audit log records, in one place.

Any request that changes something or downloads a file is logged, and so is any command, whichever
app it belongs to. These tables name the actions, add the pages that show images, and leave out
what only keeps the program going.
"""

VIEW, BROWSE, QUERY, EXPORT = "view", "browse", "query", "export"
RELABEL, IMPORT, DELETE, CHANGE = "relabel", "import", "delete", "change"


def _by_name(actions: dict[str, str]) -> dict[str, str]:
    return {name: action for action, names in actions.items() for name in names.split()}


#: GET requests, by the name of their URL. A grid is one entry, not one for each thumbnail.
READS = _by_name(
    {
        VIEW: "image picture image-pixels viewer-about api-image-detail api-why "
        "feature feature-root feature-by-id api-feature api-feature-root api-feature-by-id",
        BROWSE: "archive api-image-list teaching-set api-set-detail review review-proposals "
        "review-changes api-review run run-samples run-compare api-run-samples patient-delete "
        "body-parts api-body-parts feature-browser feature-fit feature-matrix api-feature-fit "
        "api-feature-matrix",
        QUERY: "query-result query-pixels api-query feature-query api-feature-query",
    }
)
#: These are logged only when their address names an image.
READS_OF_AN_IMAGE = {"query": QUERY}

#: Other methods. Without a line here, the action is DELETE for that method and otherwise CHANGE.
WRITES = _by_name(
    {
        QUERY: "query query-result batch batch-row api-queries api-query-feedback "
        "api-query-examples api-query-options api-query-combine",
        VIEW: "network-preview",
        RELABEL: "review review-proposals review-changes review-terms image-labels "
        "api-proposal-accept api-label-change-undo api-term-detail",
        IMPORT: "imports import-start api-import-list api-import-start api-pacs-imports",
        DELETE: "import-undo api-import-undo run-delete matrix-delete experiment-delete "
        "optimisation-delete reproduction-delete",
        "log in": "login setup",
        "": "api-network-check preferences",
    }
)

#: Without a line here, the action is "command".
COMMANDS = _by_name(
    {
        QUERY: "query",
        EXPORT: "backup export_audit export_labels export_xml dumpdata",
        IMPORT: "import_archive import_dicomweb",
        # The deleting commands and restore write entries of their own.
        "": "status worker delete_images delete_patient restore",
    }
)

#: The fields of an address or a form that hold ids. No other value is copied into the log.
ID_FIELDS = "image", "at", "accept", "undo", "drop", "term"
