"""The boardings of each line, and how passengers share vehicles within an hour."""

import sqlalchemy as sa
from sqlalchemy import Date, Double, ForeignKey, Text

from db.schema.base import declare_column, declare_key, declare_table

LINE_BOARDINGS = declare_table(
    "line_boardings",
    declare_key("line", ForeignKey("lines.id")),
    declare_key("day_type", Text),
    declare_column("boardings", Double, sa.CheckConstraint("boardings >= 0")),
    since="0006",
)
HOURLY_PAIRS = declare_table(
    "hourly_pairs",
    declare_key("day", Date),
    declare_key("grain", Text),
    declare_column("observed", Double),
    declare_column("expected", Double),
    since="0006",
)
