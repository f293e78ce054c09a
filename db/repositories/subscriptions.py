"""The subscriptions to the weekly report."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import Connection, func, select, text

from db.schema.subscriptions import SUBSCRIPTIONS


@dataclass(frozen=True)
class Subscription:
    id: int
    address: str
    weekday: int  # ISO: Monday is 1
    query: str  # the report's parameters, as in a URL
    file_format: str
    next_day: date  # of the earliest edition that has not been sent
    last_sent_day: date | None  # of the latest edition that has
    last_error: str  # of the latest attempt; empty if it succeeded


def add_subscription(connection: Connection, address: str, query: str, file_format: str, first_day: date) -> int:
    """Subscribe `address` on the weekday of `first_day`. Return the id, which is the existing one for a repeat."""
    connection.execute(text("LOCK TABLE subscriptions IN SHARE ROW EXCLUSIVE MODE"))
    values = {"weekday": first_day.isoweekday(), "query": query, "file_format": file_format}
    existing = select(SUBSCRIPTIONS.c.id).filter_by(**values)
    existing_id = connection.scalar(existing.where(func.lower(SUBSCRIPTIONS.c.address) == address.lower()))
    if existing_id is not None:
        return int(existing_id)
    statement = SUBSCRIPTIONS.insert().values(address=address, next_day=first_day, **values)
    return int(connection.execute(statement.returning(SUBSCRIPTIONS.c.id)).scalar_one())


def fetch_subscriptions(connection: Connection) -> list[Subscription]:
    return [Subscription(*row) for row in connection.execute(select(SUBSCRIPTIONS).order_by(SUBSCRIPTIONS.c.id))]


def delete_subscriptions(connection: Connection, subscription_ids: Collection[int]) -> None:
    connection.execute(SUBSCRIPTIONS.delete().where(SUBSCRIPTIONS.c.id.in_(subscription_ids)))


def lock_if_due(connection: Connection, subscription_id: int, day: date) -> bool:
    """Lock the subscription until the transaction ends, waiting for another holder. Return whether it is still due."""
    query = select(SUBSCRIPTIONS.c.id).where(SUBSCRIPTIONS.c.id == subscription_id, SUBSCRIPTIONS.c.next_day <= day)
    return connection.scalar(query.with_for_update()) is not None


def record_delivery(connection: Connection, subscription_id: int, edition_day: date) -> None:
    values = {"last_sent_day": edition_day, "next_day": edition_day + timedelta(weeks=1), "last_error": ""}
    connection.execute(SUBSCRIPTIONS.update().filter_by(id=subscription_id).values(values))


def record_failure(connection: Connection, subscription_id: int, cause: str) -> None:
    connection.execute(SUBSCRIPTIONS.update().filter_by(id=subscription_id).values(last_error=cause))
