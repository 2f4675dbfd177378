"""The audit log's entries as sentences, sorted into the kinds by which it is filtered.

A sentence is made when the log is read, so the entries of earlier releases get one too.
"""

from contextlib import suppress
from typing import Any

from django.urls import Resolver404, resolve

from retrieval.accounts.models import AuditEntry

#: The details that hold the ids of images.
IMAGE_FIELDS = "image", "images", "at"
#: A sentence names at most this many ids. The export has all of them.
NAMED = 8

#: A key is an action. After a colon follows how the name of the URL or of the command starts,
#: without "api-"; the longest that fits is taken. ``{pk}`` is the number or name in the address.
KINDS = {
    "Looking at images": {
        "view": "Looked at {images}",
        "view:image": "Opened {images}",
        "view:image-pixels": "Looked at {images} in the viewer",
        "view:viewer-about": "Read the details of {images} in the viewer",
        "view:viewer-compare": "Compared {images} of one patient",
        "view:timeline": "Compared {images} of one patient",
        "view:why": "Asked why {images} matched a search",
        "view:feature": "Looked at what was computed from {images}",
        "view:network": "Tried a search method on {images}",
        "browse": "Looked through a page of images",
        "browse:archive": "Looked through the archive",
        "browse:find": "Searched the archive by words",
        "browse:image-list": "Listed images of the archive",
        "browse:teaching-set": "Looked through teaching set {pk}",
        "browse:set": "Looked through teaching set {pk}",
        "browse:review": "Looked through images under Review",
        "browse:groups": "Looked through images under Review",
        "browse:review-quality": "Looked through the quality list",
        "browse:quality": "Looked through the quality list",
        "browse:body-parts": "Looked through the quality list",
        "browse:run": "Looked through the images of an evaluation",
        "browse:findingsrun": "Looked through the images of an evaluation",
        "browse:feature": "Looked through what was computed from images",
        "browse:timeline": "Looked through one patient's timeline, with {images}",
        "browse:patient-delete": "Looked through all films of the patient of {images}",
        "open study": "Opened the study of {images} in another viewer",
        "open link": "Followed a link from another viewer, which found {images}",
        "state patient": "Typed a patient's id, to compare their films with the upload of {query}",
    },
    "Searching by example": {
        "query": "Searched for similar images",
        "query:query-": "Looked at or refined the result of query {pk}",
        "query:query-pixels": "Looked at the picture of query {pk} in the viewer",
        "query:batch": "Searched with a batch of files",
    },
    "Downloads and exports": {
        "export": "Downloaded a file",
        "export:original": "Downloaded the original file of {images}",
        "export:audit": "Downloaded the audit log",
        "export:export_audit": "Exported the audit log",
        "export:backup": "Started a backup",
        "export:dumpdata": "Exported the database",
        "export:cohort": "Downloaded export {pk}, with its images",
        "export:review-export": "Downloaded the labels of collection {pk}",
        "export:label-file": "Downloaded the labels of a collection",
        "export:export_labels": "Exported the labels of a collection",
        "export:query": "Downloaded the result of query {pk}",
        "export:batch": "Downloaded the results of a batch of searches",
        "export:teaching-set": "Downloaded teaching set {pk}",
        "export:import": "Downloaded a report on import {pk}",
        "export:feature": "Downloaded what was computed from {images}",
        "export:run": "Downloaded the report of an evaluation",
        "export:reproduction": "Downloaded the report of an evaluation",
        "export:matrix": "Downloaded the distances of an evaluation",
        "export:network": "Downloaded a search method",
        "export:experiment": "Downloaded a search method",
        "export:export_xml": "Exported a search method",
        "export body parts": "Downloaded the list of doubtful body parts",
    },
    "Labels, findings and corrections": {
        "relabel": "Changed the labels of {images}",
        "relabel:review": "Rejected or withdrew a proposal",
        "relabel:image-labels": "Rejected or withdrew a proposal for {images}",
        "relabel:review-terms": "Changed which category a term stands for",
        "relabel:term": "Changed which category a term stands for",
        "correct label": "Corrected the label of {images} from an evaluation",
        "undo correction": "Took back a correction of the label of {images}",
        "edit findings": "Changed the findings of {images}",
        "edit notes": "Changed the notes of {images}",
        "propose labels": "Proposed labels for {images}",
        "propose findings": "Proposed findings for {images}",
        "propose notes": "Proposed notes for {images}",
        "correct filing": "Settled the quality list's doubt “{kind}” about {images}: {decision}",
        "correct header": "Stored a corrected file for {images}, which the PACS sent",
        "correct patient": "Moved {images} to another patient, as a file from the PACS said",
        "mask": "Changed the black boxes that hide text on {images}",
        "hold": "Held {images}, out of sight of all but admins",
        "release": "Released {images} from being held",
    },
    "Imports and the PACS": {
        "import": "Imported files",
        "import:imports": "Chose files for an import",
        "import:import-list": "Chose files for an import",
        "import:import-start": "Started import {pk}",
        "import:import_dicomweb": "Started an import from the PACS",
        "import:pacs": "Started an import from the PACS",
        "search PACS": "Asked the PACS {server} for the study that a link named",
        "fetch from PACS": "Fetched a study from the PACS {server}, to search with it",
        "test PACS": "Tested the connection to a PACS",
    },
    "Deletions": {
        "delete patient": "Deleted a patient, with {images}",
        "delete images": "Deleted {images}",
        "delete": "Deleted {place}",
        "delete:import-undo": "Undid import {pk}, which deletes its images",
    },
    "Logins": {
        "log in": "Logged in",
        "log in:setup": "Became the first admin",
        "failed login": "Tried to log in, and was refused",
    },
    "Users, access and other changes": {
        "add": "Added {place}",
        "change": "Changed {place}",
        "change:password": "Changed their own password",
        "change:admin:password": "Changed their own password",
        "change:patient-lookup": "Looked up a patient's id, in order to delete the patient",
        "change:image-hold": "Held or released {images}",
        "change:job-cancel": "Cancelled job {pk}",
        "change:job-resume": "Resumed job {pk}",
        "change:import-discard": "Discarded import {pk}",
        "change:pacs": "Started an import from the PACS",
        "restore": "Restored a backup",
        "command:serve": "Started the server",
        "command": "Ran the command irma {command}",
    },
}
SENTENCES = {key: text for kind in KINDS.values() for key, text in kind.items()}

#: What is changed or deleted at a URL, by how its name starts.
PLACES = {
    "": "something at {path}",
    "query": "a query",
    "queries": "their saved queries",
    "teaching-set": "a teaching set",
    "set": "a teaching set",
    "selection": "a selection of images in the archive",
    "cohort": "an export",
    "image": "a proposal for {images}",
    "masks": "the black boxes on {images}",
    "proposal": "a proposal",
    "review": "a proposal",
    "import": "the options of an import",
    "region": "the search by region",
    "prototype": "the search by region",
    "nam": "the name of a region",
    "network": "a search method",
    "experiment": "a search method",
    "feature": "which features are computed",
    "run": "an evaluation",
    "findingsrun": "an evaluation",
    "optimisation": "an evaluation",
    "reproduction": "an evaluation",
    "matri": "an evaluation's distances",
    "score": "an evaluation",
}
#: What an admin has decided about an entry of the quality list.
DECISIONS = {
    "right": "it is right as it is",
    "move": "moved to another patient",
    "detach": "taken out of its patient's films",
    "flip": "flipped back",
    "set-view": "given another view",
    "relabel": "given another label",
    "remove": "held",
    "remove-other": "its copy is held",
}


def actions_of(kind: str) -> set[str]:
    return {key.partition(":")[0] for key in KINDS[kind]}


def sentence(entry: AuditEntry) -> str:
    """What the entry's user did, such as "Looked at image 7 in the viewer."."""
    details: dict[str, Any] = entry.details
    name, pk = _origin(details)
    words = {key: details.get(key, "") for key in ("path", "command", "server")} | {
        "pk": pk,
        "images": _images(details),
        "query": f"query {details.get('query')}",
        "kind": str(details.get("kind", "")).replace("-", " "),
        "decision": DECISIONS.get(details.get("decision", ""), "corrected"),
    }
    words["place"] = details.get("what") or _fitting(PLACES, name).format(**words)
    if "undo" in details:
        return f"Undid change {details['undo']} under Review."
    if "cohort" in details:
        if entry.action == "delete":
            return f"Deleted export {details['cohort']}."
        notes = ", with their notes" if details.get("notes") else ""
        return f"Made export {details['cohort']} of {words['images']}{notes}."
    keys = {key: text for key, text in SENTENCES.items() if key.partition(":")[0] == entry.action}
    text = _fitting(keys, f"{entry.action}:{name}") if keys else entry.action.capitalize()
    if entry.action == "query" and any(field in details for field in IMAGE_FIELDS):
        text += ", with {images}"
    more = details.get("changes") or details.get("values")
    return text.format(**words) + (f" ({more})." if more else ".")


def _origin(details: dict[str, Any]) -> tuple[str, object]:
    """The name of the entry's command or URL, and the number or name in that URL."""
    with suppress(KeyError, Resolver404):
        match = resolve(details["path"])
        name = "query-result" if match.view_name == "api-query" else match.view_name
        return name.removeprefix("api-"), next(iter(match.kwargs.values()), "")
    return details.get("command", ""), ""


def _fitting(texts: dict[str, str], name: str) -> str:
    return texts[max(filter(name.startswith, texts), key=len)]


def _images(details: dict[str, Any]) -> str:
    given = [details[field] for field in IMAGE_FIELDS if field in details]
    ids = [*dict.fromkeys(i for each in given for i in (each if type(each) is list else [each]))]
    if not ids:
        return "no image" if given else "an image"
    if len(ids) == 1:
        return f"image {ids[0]}"
    named = ", ".join(map(str, ids[:NAMED])) + (" and more" if len(ids) > NAMED else "")
    return f"{len(ids):,} images ({named})"
