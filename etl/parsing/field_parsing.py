"""Parse columns of text fields."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from core.identifiers import strip_text_markers

NUMBER_PATTERN = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"


def parse_numbers(texts: pd.Series) -> np.ndarray:
    """Parse decimal numbers with a point or a comma. Any other text gives NaN."""
    texts = strip_text_markers(texts).str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    numbers = texts.where(texts.str.fullmatch(NUMBER_PATTERN))
    return numbers.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def find_malformed_numbers(texts: pd.Series, values: np.ndarray) -> pd.Series:
    """Return a mask of the `texts` that have digits but did not parse. A blank, or a word such as NULL, is no error."""
    return texts.str.contains("[0-9\uff10-\uff19]") & np.isnan(values)


def extract_groups(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a column for each named group of the RE2 `pattern`, and a row for each of `texts` that matches.

    Unlike `Series.str.extract`, this is vectorised and takes linear time.
    """
    groups = pc.extract_regex(pa.chunked_array(texts.astype(str)).combine_chunks(), pattern)
    is_match = groups.is_valid()
    table = pa.RecordBatch.from_struct_array(groups.filter(is_match)).to_pandas()
    return table.astype(str).set_axis(texts.index[is_match.to_numpy(zero_copy_only=False)])
