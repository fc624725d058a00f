import sys
from getpass import getpass

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management import CommandError, CommandParser

from replication.accounts.domain.roles import Role
from replication.audit.domain.events import COMMAND_LINE_ACTOR
from replication.authentication.users.services import add_user, generate_one_time_password
from replication.management.base import DatabaseCommand


class Command(DatabaseCommand):
    help = "Create an account. Asks for its password; with no terminal, prints a one-time password."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", action="append", required=True, help=f"{', '.join(Role)}; may be repeated")
        parser.add_argument("--email", default="", help="the address for the user's notifications")

    def handle(self, *, name: str, role: list[str], email: str, **options: object) -> None:
        role_names = " ".join(role).lower().replace(",", " ").split()
        if not role_names or set(role_names) - set(Role):
            raise CommandError(f"--role takes {', '.join(Role)}; not {' '.join(role)!r}.")
        self.prepare_database()
        is_one_time_password = not sys.stdin.isatty()
        password = generate_one_time_password() if is_one_time_password else _prompt_for_password()
        roles = [Role(role_name) for role_name in role_names]
        user = add_user(
            name, roles, password, actor=COMMAND_LINE_ACTOR, email=email, is_one_time_password=is_one_time_password
        )
        self.stdout.write(f"Added {user.username} as {' and '.join(user.roles)}.")
        if is_one_time_password:
            self.stdout.write(f"One-time password: {password}")


def _prompt_for_password() -> str:
    password = getpass("Password: ")
    try:
        validate_password(password)
    except ValidationError as error:
        raise CommandError(" ".join(error.messages)) from error
    if getpass("Password again: ") != password:
        raise CommandError("The two passwords differ. No account was created.")
    return password
