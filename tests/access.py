"""The least role for each URL, by name. A URL that is missing here fails the tests.

A dict gives it per HTTP method, with "*" for the others. Django's admin needs no lines.
"""

from retrieval.accounts.roles import Role

ANYONE = 0
RADIOLOGIST, DEVELOPER, ADMIN = Role

LEAST_ROLE = {
    # irma_web
    "healthz": ANYONE,
    "api-docs": RADIOLOGIST,
    "api-schema": RADIOLOGIST,
    # accounts
    "login": ANYONE,
    "setup": ANYONE,
    "logout": RADIOLOGIST,
    "account": RADIOLOGIST,
    "password-change": RADIOLOGIST,
    "token-revoke": RADIOLOGIST,
    # jobs
    "jobs": RADIOLOGIST,
    "job": RADIOLOGIST,
    "job-progress": RADIOLOGIST,
    "job-cancel": RADIOLOGIST,
    "job-resume": RADIOLOGIST,
    "api-job-list": RADIOLOGIST,
    "api-job-detail": RADIOLOGIST,
    "api-job-cancel": RADIOLOGIST,
    "api-job-resume": RADIOLOGIST,
    # archive
    "archive": RADIOLOGIST,
    "image": RADIOLOGIST,
    "image-hold": ADMIN,
    "image-delete": ADMIN,
    "thumbnail": RADIOLOGIST,
    "picture": RADIOLOGIST,
    "original": ADMIN,
    "api-collections": RADIOLOGIST,
    "api-categories": RADIOLOGIST,
    "api-image-list": RADIOLOGIST,
    "api-image-detail": {"DELETE": ADMIN, "*": RADIOLOGIST},
    # pipeline
    # builder
    "networks": DEVELOPER,
    "methods": DEVELOPER,
    "network-new": DEVELOPER,
    "network-import": DEVELOPER,
    "network-preview": DEVELOPER,
    "network": DEVELOPER,
    "experiment": DEVELOPER,
    "experiment-delete": DEVELOPER,
    "experiment-publish": ADMIN,
    "experiment-default": ADMIN,
    "api-method-list": DEVELOPER,
    "api-method-xml": DEVELOPER,
    "api-feature-type-list": DEVELOPER,
    "api-feature-type-xml": DEVELOPER,
    "api-network-list": DEVELOPER,
    "api-network-detail": DEVELOPER,
    "api-network-check": DEVELOPER,
    "api-network-import": DEVELOPER,
    "api-network-xml": DEVELOPER,
    "api-experiment-detail": DEVELOPER,
    "api-experiment-xml": DEVELOPER,
    "api-experiment-publish": ADMIN,
    "api-experiment-default": ADMIN,
    # search
    "query": RADIOLOGIST,
    "query-result": RADIOLOGIST,
    "query-picture": RADIOLOGIST,
    "query-sample": RADIOLOGIST,
    "api-queries": RADIOLOGIST,
    "api-query": RADIOLOGIST,
    "api-experiments": RADIOLOGIST,
    # evaluation
    "run": DEVELOPER,
    # ingest
    "imports": ADMIN,
    "import": ADMIN,
    "import-options": ADMIN,
    "import-start": ADMIN,
    "import-discard": ADMIN,
    "import-undo": ADMIN,
    "import-report": ADMIN,
    "api-import-list": ADMIN,
    "api-import-detail": ADMIN,
    "api-import-start": ADMIN,
    "api-import-undo": ADMIN,
    "api-import-report": ADMIN,
}
