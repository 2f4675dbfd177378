from typing import Any

from django.core.management import CommandError
from django.db import DatabaseError

from retrieval.accounts.models import PatientKeyFingerprint
from retrieval.core.commands import QuickCommand


class Command(QuickCommand):
    help = "Go on with a new patient key after the old one was lost."

    def handle(self, **options: Any) -> str:
        try:
            PatientKeyFingerprint.adopt()
        except DatabaseError as error:
            raise CommandError(f"There is no database to adopt a key for: {error}") from error
        return "Done. New images will not be matched to the patients of earlier ones."
