from datetime import timedelta

import pandas as pd
import pytest

from db.repositories import audit_assignments, audits, events

ITEM_COUNT = 20


@pytest.fixture
def connection(engine):
    with engine.begin() as connection:
        yield connection


@pytest.fixture
def audit_id(connection):
    audit_id = audits.create_audit(connection, events.get_or_create_model_id(connection, "model"), timedelta(days=1))
    items = pd.DataFrame({"number": range(ITEM_COUNT), "verdict": "mask", "stratum": 500, "photos": 1})
    audits.add_items(connection, audit_id, items)
    return audit_id


def list_pending_numbers(connection, audit_id, analyst):
    return [item.number for item in audit_assignments.lease_items(connection, audit_id, analyst).pending]


def test_two_analysts_share_only_every_tenth_item(connection, audit_id):
    numbers_by_analyst = {"ana": [], "bia": []}
    for _ in range(ITEM_COUNT):
        for analyst, numbers in numbers_by_analyst.items():
            for number in list_pending_numbers(connection, audit_id, analyst)[:1]:
                label = "none" if (analyst, number) == ("bia", 19) else "mask"
                audit_assignments.set_label(connection, audit_id, number, analyst, label)
                numbers.append(number)
    ana_numbers, bia_numbers = map(set, numbers_by_analyst.values())
    assert ana_numbers | bia_numbers == set(range(ITEM_COUNT))
    assert ana_numbers & bia_numbers == {9, 19}
    assert audit_assignments.count_agreements(connection, audit_id) == (1, 2)


def test_analyst_cannot_overwrite_or_withdraw_another_analysts_label(connection, audit_id):
    stored_labels = []
    for analyst, label in [("ana", "mask"), ("bia", "none"), ("bia", None), ("bia", "incorrect"), ("ana", None)]:
        audit_assignments.set_label(connection, audit_id, 0, analyst, label)
        stored_labels.append(audits.fetch_items(connection, audit_id)["label"][0])
    assert stored_labels == ["mask", "mask", "mask", "mask", "incorrect"]


def test_expired_leases_pass_to_another_analyst(connection, audit_id):
    assert list_pending_numbers(connection, audit_id, "ana") == [0, 1, 2, 3, 4]
    assert list_pending_numbers(connection, audit_id, "bia") == [5, 6, 7, 8, 9]
    connection.exec_driver_sql(
        "UPDATE audit_assignments SET updated_at = now() - interval '1 hour' WHERE analyst = 'ana'"
    )
    assert list_pending_numbers(connection, audit_id, "caio") == [0, 1, 2, 3, 4]
