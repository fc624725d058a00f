from allauth.mfa.utils import is_mfa_enabled
from django.core.management import CommandParser

from replication.authentication.users.services import (
    deactivate_user_from_command_line,
    generate_one_time_password,
    reset_user_from_command_line,
)
from replication.management.base import DatabaseCommand


class Command(DatabaseCommand):
    help = "Reset a locked-out user: print a one-time password, reactivate the account and end its sessions."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        exclusive_options = parser.add_mutually_exclusive_group()
        exclusive_options.add_argument("--authenticator", action="store_true", help="also remove their authenticator")
        exclusive_options.add_argument("--deactivate", action="store_true", help="deactivate the account instead")

    def handle(self, *, name: str, authenticator: bool, deactivate: bool, **options: object) -> None:
        self.prepare_database()
        if deactivate:
            self.stdout.write(f"Deactivated {deactivate_user_from_command_line(name).username}.")
            return
        password = generate_one_time_password()
        user = reset_user_from_command_line(name, password, should_reset_authenticator=authenticator)
        self.stdout.write(f"Reset {user.username}.\nOne-time password: {password}")
        if is_mfa_enabled(user):
            self.stdout.write("Their authenticator's code is still needed. --authenticator removes it.")
