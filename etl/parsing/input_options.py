"""The settings that describe an operator's files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

type DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class InputOptions:
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    column_mapping: Mapping[str, str] = field(default_factory=dict)  # the operator's column names to canonical ones
    photo_name_pattern: str | None = None  # see `etl.parsing.path_pattern`
