"""Policies: decrees and campaigns. A policy is identified by its name and first day."""

from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from db.repositories.city import invalidate_cache
from db.schema.city import POLICIES

KEY_COLUMNS = ("name", "first_day")


@dataclass(frozen=True)
class Policy:
    name: str
    first_day: date
    last_day: date | None = None
    lines: tuple[str, ...] = ()  # empty means all
    regions: tuple[str, ...] = ()  # empty means all


def _to_record(policy: Policy) -> dict[str, Any]:
    return vars(policy) | {"lines": list(policy.lines), "regions": list(policy.regions)}


def fetch_policies(connection: Connection) -> list[Policy]:
    rows = connection.execute(select(POLICIES).order_by(POLICIES.c.first_day, POLICIES.c.name))
    return [Policy(row.name, row.first_day, row.last_day, tuple(row.lines), tuple(row.regions)) for row in rows]


def insert_policy(connection: Connection, policy: Policy) -> bool:
    """Insert `policy`. Return False, and change nothing, if a policy has the same name and first day."""
    statement = insert(POLICIES).values(_to_record(policy)).on_conflict_do_nothing().returning(POLICIES.c.name)
    is_inserted = connection.scalar(statement) is not None
    invalidate_cache(connection)
    return is_inserted


def save_policy(connection: Connection, policy: Policy) -> None:
    """Insert `policy`, or replace the policy with the same name and first day."""
    record = _to_record(policy)
    connection.execute(insert(POLICIES).values(record).on_conflict_do_update(index_elements=KEY_COLUMNS, set_=record))
    invalidate_cache(connection)


def delete_policy(connection: Connection, policy: Policy) -> None:
    connection.execute(delete(POLICIES).filter_by(name=policy.name, first_day=policy.first_day))
    invalidate_cache(connection)
