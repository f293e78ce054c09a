"""Users and their credentials. Only hashes of passwords, tokens and session cookies are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import argon2
from sqlalchemy import Connection, func, select

from core.enums import Role
from db.schema.users import ACCESS, SESSIONS, TOKENS, USERS

ROLES = tuple(role.value for role in Role)
SESSION_LIFETIME = timedelta(days=7)
PASSWORD_HASHER = argon2.PasswordHasher()


@dataclass(frozen=True)
class User:
    name: str
    role: str

    def has_role(self, role: str) -> bool:
        """Return True if the user has `role` or a more privileged one."""
        return ROLES.index(self.role) >= ROLES.index(role)


def _hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def is_login_required(connection: Connection) -> bool:
    """Return True if a user has ever been created, even if all have since been removed."""
    return connection.scalar(select(func.bool_or(ACCESS.c.sign_in_required))) is not False


def fetch_noise_key(connection: Connection) -> bytes:
    """Return the 32-byte secret of `analysis.disclosure_control`. Backups keep it, so the noise never changes."""
    return bytes(connection.execute(select(ACCESS.c.noise_key)).scalar_one())


def fetch_users(connection: Connection) -> list[User]:
    query = select(USERS.c.name, USERS.c.role).order_by(USERS.c.name)
    return [User(*row) for row in connection.execute(query)]


def has_user(connection: Connection, name: str) -> bool:
    return connection.scalar(select(USERS.c.name).where(USERS.c.name == name)) is not None


def add_user(connection: Connection, user: User, password: str) -> None:
    password_hash = PASSWORD_HASHER.hash(password)
    connection.execute(USERS.insert().values(name=user.name, role=user.role, password_hash=password_hash))
    connection.execute(ACCESS.update().values(sign_in_required=True))


def set_password(connection: Connection, name: str, password: str) -> None:
    """Replace the password of user `name`, and revoke that user's token and sessions."""
    connection.execute(USERS.update().where(USERS.c.name == name).values(password_hash=PASSWORD_HASHER.hash(password)))
    revoke_credentials(connection, name)


def revoke_credentials(connection: Connection, name: str) -> None:
    """Delete the token and the sessions of user `name`."""
    for table in (TOKENS, SESSIONS):
        connection.execute(table.delete().where(table.c.name == name))


def set_role(connection: Connection, name: str, role: str) -> None:
    connection.execute(USERS.update().where(USERS.c.name == name).values(role=role))


def remove_user(connection: Connection, name: str) -> None:
    connection.execute(USERS.delete().where(USERS.c.name == name))


def create_token(connection: Connection, name: str) -> str:
    """Return a new REST token for user `name`, and revoke the previous one."""
    token = secrets.token_urlsafe(32)
    connection.execute(TOKENS.delete().where(TOKENS.c.name == name))
    connection.execute(TOKENS.insert().values(digest=_hash_secret(token), name=name))
    return token


@cache
def _get_dummy_hash() -> str:
    return PASSWORD_HASHER.hash(secrets.token_hex())


def create_session(connection: Connection, name: str, password: str) -> str | None:
    """Return a new session cookie, or None if `password` is wrong. An unknown `name` takes as long as a known one."""
    password_hash = connection.scalar(select(USERS.c.password_hash).where(USERS.c.name == name))
    try:
        PASSWORD_HASHER.verify(password_hash or _get_dummy_hash(), password)
    except argon2.exceptions.VerificationError:
        return None
    cookie = secrets.token_urlsafe(32)
    expires_at = func.now() + SESSION_LIFETIME
    connection.execute(SESSIONS.delete().where(SESSIONS.c.expires_at < func.now()))
    connection.execute(SESSIONS.insert().values(digest=_hash_secret(cookie), name=name, expires_at=expires_at))
    return cookie


def delete_session(connection: Connection, cookie: str) -> None:
    connection.execute(SESSIONS.delete().where(SESSIONS.c.digest == _hash_secret(cookie)))


def find_user_by_secret(connection: Connection, secret: str) -> User | None:
    """Return the user whose token or unexpired session cookie is `secret`."""
    digest = _hash_secret(secret)
    token_names = select(TOKENS.c.name).where(TOKENS.c.digest == digest)
    session_names = select(SESSIONS.c.name).where(SESSIONS.c.digest == digest, SESSIONS.c.expires_at > func.now())
    query = select(USERS.c.name, USERS.c.role).where(USERS.c.name.in_(token_names.union(session_names)))
    row = connection.execute(query).first()
    return User(*row) if row else None
