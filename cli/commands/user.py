"""The `maskmap user` command."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from cli import dependencies
from cli.console import print_stderr
from core.enums import AccessAction, Role
from core.errors import UsageError

if TYPE_CHECKING:
    from sqlalchemy import Connection

MIN_PASSWORD_LENGTH = 12
MAX_PASSWORD_LENGTH = 1000

app = typer.Typer()
user_app = typer.Typer(no_args_is_help=True, help="Manage the dashboard's users, passwords, roles and tokens.")
app.add_typer(user_app, name="user")

UserNameArgument = Annotated[str, typer.Argument(callback=lambda name: name.strip().lower())]


def _read_password() -> str:
    """Read a password from the terminal or stdin. An option would expose it in the process list."""
    if sys.stdin.isatty():
        password = str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise UsageError(
            f"The password must have at least {MIN_PASSWORD_LENGTH} characters and at most {MAX_PASSWORD_LENGTH}, "
            f"but has {len(password)}. Type it, or pipe it to stdin."
        )
    return password


@contextmanager
def _open_user_transaction(context: typer.Context, name: str, *, must_exist: bool = True) -> Iterator[Connection]:
    """Yield a transaction, after checking that user `name` exists or, without `must_exist`, does not."""
    from db.access.users import has_user

    settings = dependencies.load_settings(context)
    with (
        dependencies.open_configured_database(settings, action=AccessAction.USER) as engine,
        engine.begin() as connection,
    ):
        if has_user(connection, name) != must_exist:
            quantifier = "no" if must_exist else "already a"
            raise UsageError(f"There is {quantifier} user named {name!r}. See `maskmap user list`.")
        yield connection


@user_app.command("add")
def create_user(context: typer.Context, name: UserNameArgument, role: Role = Role.VIEWER) -> None:
    """Create a user, prompting for the password."""
    from db.access.users import User, add_user, is_login_required

    if not re.fullmatch(r"[\w.@+-]{1,100}", name):
        raise UsageError(f"Invalid user name {name!r}: use at most 100 letters, digits and . @ + - _")
    with _open_user_transaction(context, name, must_exist=False) as connection:
        is_first_user = not is_login_required(connection)
        add_user(connection, User(name, role.value), _read_password())
    print_stderr(f"Added {name} as {role}.")
    if is_first_user:
        print_stderr("The dashboard now requires a user's password or token. The initial sign-in link no longer works.")


@user_app.command("list")
def list_users(context: typer.Context) -> None:
    """Show the users and their roles."""
    from db.access.users import fetch_users

    settings = dependencies.load_settings(context)
    with dependencies.open_configured_database(settings) as engine, engine.connect() as connection:
        for user in fetch_users(connection):
            print(f"{user.role:8} {user.name}")


@user_app.command("password")
def change_password(context: typer.Context, name: UserNameArgument) -> None:
    """Set a new password, and revoke the user's token and sessions."""
    from db.access.users import set_password

    with _open_user_transaction(context, name) as connection:
        set_password(connection, name, _read_password())
    print_stderr(f"Changed the password of {name}, and revoked that user's token and sessions.")


@user_app.command("role")
def change_role(context: typer.Context, name: UserNameArgument, role: Role) -> None:
    """Change a user's role."""
    from db.access.users import set_role

    with _open_user_transaction(context, name) as connection:
        set_role(connection, name, role.value)


@user_app.command("token")
def issue_token(context: typer.Context, name: UserNameArgument) -> None:
    """Print a new REST token, and revoke the user's previous one."""
    from db.access.users import create_token

    with _open_user_transaction(context, name) as connection:
        print(create_token(connection, name))


@user_app.command("revoke")
def revoke_user_credentials(context: typer.Context, name: UserNameArgument) -> None:
    """Revoke a user's token and sessions. The password stays valid."""
    from db.access.users import revoke_credentials

    with _open_user_transaction(context, name) as connection:
        revoke_credentials(connection, name)
    print_stderr(f"Revoked the token and sessions of {name}.")


@user_app.command("remove")
def delete_user(context: typer.Context, name: UserNameArgument) -> None:
    """Delete a user. Sign-in stays required after the last one is deleted."""
    from db.access.users import remove_user

    with _open_user_transaction(context, name) as connection:
        remove_user(connection, name)
