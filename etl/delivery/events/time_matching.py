"""Match the rows of two vehicle tables by vehicle and nearest timestamp."""

import numpy as np
import pandas as pd

from core.identifiers import factorize_identifiers


def find_nearest_rows(queries: pd.DataFrame, candidates: pd.DataFrame, tolerance: pd.Timedelta) -> np.ndarray:
    """Return, for each of `queries`, the position of the nearest of `candidates` within `tolerance`, or -1.

    Both tables have `vehicle` and `local`. Only rows of the same vehicle match.
    """
    vehicle_codes = factorize_identifiers(pd.concat([queries["vehicle"], candidates["vehicle"]]))
    left = pd.DataFrame({"vehicle": vehicle_codes[: len(queries)], "local": queries["local"].to_numpy()})
    right = pd.DataFrame({"vehicle": vehicle_codes[len(queries) :], "local": candidates["local"].to_numpy()})
    left = left.sort_values("local")
    right = right.reset_index(names="position").sort_values("local", kind="stable")
    nearest = pd.merge_asof(left, right, on="local", by="vehicle", direction="nearest", tolerance=tolerance)
    return nearest["position"].set_axis(left.index).sort_index().fillna(-1).to_numpy(int)
