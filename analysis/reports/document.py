"""A briefing's content, already translated and formatted. The page, the PDF and the workbook only lay it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from analysis.presentation.metrics import Metric

type ValueKind = Literal["text", "count", "decimal", "percent", "points", "date"]


@dataclass(frozen=True)
class Column:
    """A column of a printed table."""

    header: str
    texts: Sequence[str]
    is_numeric: bool = True
    colours: Sequence[str] = ()  # of each cell's swatch


@dataclass(frozen=True)
class SheetColumn:
    """A column of a worksheet, which holds numbers where a printed table holds their text."""

    header: str
    values: Sequence[object]  # None or NaN where withheld
    kind: ValueKind = "text"


@dataclass(frozen=True)
class LegendItem:
    label: str
    colour: str = ""
    symbol: Literal["box", "solid", "dashed", "dotted", "none"] = "box"


@dataclass(frozen=True)
class ColourBar:
    colours: Sequence[str]
    break_labels: Sequence[str]  # one fewer than `colours`


@dataclass(frozen=True)
class Figure:
    svg: str
    description: str  # the alternative text
    legend: Sequence[LegendItem] = ()
    colour_bar: ColourBar | None = None


@dataclass(frozen=True, eq=False)
class Section:
    """A figure, or a table, or `empty_message` if the table has no rows."""

    title: str
    note: str
    sheet_name: str
    sheet_columns: Sequence[SheetColumn]
    rows: pd.DataFrame  # the estimates that are drawn
    figure: Figure | None = None
    columns: Sequence[Column] = ()
    grouping: str = ""  # the column of `rows` that the first of `columns` displays
    empty_message: str = ""


@dataclass(frozen=True, eq=False)
class Briefing:
    language: str
    label: str  # the kind of document
    title: str
    scope: str  # every filter of the selection
    simulation_notice: str  # empty for real data
    summary: str
    footnotes: Sequence[str]  # those of every page's footer
    noise_notice: str  # empty for exact counts
    file_stem: str
    warnings: Sequence[str] = ()
    metrics: Sequence[Metric] = ()
    metric_columns: Sequence[SheetColumn] = ()
    sections: Mapping[str, Section] = field(default_factory=dict)  # by name, in order
