"""Audits, their sampled events, and the assignment of those to analysts."""

import sqlalchemy as sa
from sqlalchemy import Column, ForeignKey, Integer, Text

from db.schema.base import (
    TIMESTAMPTZ,
    VERDICT,
    declare_column,
    declare_counters,
    declare_id,
    declare_key,
    declare_table,
)

LABEL_CHECK = "label IN ('mask', 'incorrect', 'none', 'no_face', 'unsure')"

AUDITS = declare_table(
    "audits",
    declare_id(),
    declare_column("model", ForeignKey("models.id")),
    declare_column("drawn_at", TIMESTAMPTZ, default="now()"),
    declare_column("closes_at", TIMESTAMPTZ),
)
AUDIT_ITEMS = declare_table(
    "audit_items",
    declare_key("audit", ForeignKey("audits.id")),
    declare_key("number", Integer),
    declare_column("verdict", VERDICT),
    *declare_counters("stratum", "photos"),
    Column("label", Text, sa.CheckConstraint(LABEL_CHECK)),
)
AUDIT_ASSIGNMENTS = declare_table(
    "audit_assignments",
    declare_key("audit", Integer),
    declare_key("number", Integer),
    declare_key("analyst", Text),
    Column("label", Text, sa.CheckConstraint(LABEL_CHECK)),  # null while the item is only leased
    declare_column("updated_at", TIMESTAMPTZ, default="now()"),
    sa.ForeignKeyConstraint(["audit", "number"], ["audit_items.audit", "audit_items.number"], ondelete="CASCADE"),
    since="0007",
)
