from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser
from django.db import transaction

from retrieval.accounts.models import TOKEN_DAYS, Token, User
from retrieval.accounts.roles import Role
from retrieval.core.commands import QuickCommand


class Command(QuickCommand):
    help = "Print a new API token. A user who does not exist is created with the token's role."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user")
        parser.add_argument("--role", choices=Role.labels, default=Role.RADIOLOGIST.label)
        parser.add_argument("--days", type=int, default=TOKEN_DAYS, help="default: %(default)s")

    def handle(self, *, user: str, role: str, days: int, **options: Any) -> str:
        name, rank = User.normalize_username(user), Role[role.upper()]
        try:
            with transaction.atomic():
                owner = User.objects.filter(username=name).first()
                owner = owner or User.objects.create_user(name, role=rank)
                if not owner.is_active:
                    raise CommandError(f"{owner} is inactive, so a token would not work.")
                return Token.objects.issue(owner, rank, days)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from error
