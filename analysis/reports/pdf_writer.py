"""Typeset a briefing as a tagged PDF, with Typst.

The template receives the briefing as JSON, so no name is ever parsed as markup. It imports no package.
"""

from dataclasses import replace
from pathlib import Path

import orjson
import pandas as pd
import typst

from analysis.reports.document import Briefing

TEMPLATE_PATH = Path(__file__).with_name("briefing.typ")


def write_pdf(briefing: Briefing) -> bytes:
    sections = {
        name: replace(section, rows=pd.DataFrame(), sheet_columns=()) for name, section in briefing.sections.items()
    }
    content = orjson.dumps(replace(briefing, sections=sections, metric_columns=()), default=lambda _: None)
    # The text uses Typst's embedded font. The system's fonts supply only the characters that it lacks.
    return typst.compile(TEMPLATE_PATH, sys_inputs={"briefing": content.decode()})
