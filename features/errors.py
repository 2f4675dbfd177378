"""The base of all errors that are expected. ``retrieval.core.errors`` shows them to users."""


class UserError(Exception):
    """Something that was asked cannot be done. The message says why, and what to do next."""

    #: The HTTP status of the answer, if it was asked by a request.
    status = 400
