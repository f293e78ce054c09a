"""The correlation of mask wearing among the passengers of one vehicle and day, who share a camera and a route."""

import pandas as pd

ICC_WINDOW_DAYS = 28  # the estimate uses this many of the latest days
MIN_DEGREES_OF_FREEDOM = 10


def estimate_intraclass_correlation(sums: pd.DataFrame) -> float:
    """Return the analysis-of-variance estimate from the `sums` of `db.repositories.cameras.fetch_anova_sums`.

    Vehicles are compared within their line and day, so that differences between lines do not count as noise. If
    that leaves fewer than MIN_DEGREES_OF_FREEDOM, they are compared within their day.
    """
    if (sums["buses"] - 1).sum() < MIN_DEGREES_OF_FREEDOM:
        sums = sums.groupby("day").sum()
    between_dof = (sums["buses"] - 1).sum()
    within_dof = (sums["judged"] - sums["buses"]).sum()
    if between_dof < MIN_DEGREES_OF_FREEDOM or within_dof == 0:
        return 0.0
    between_mean_square = (sums["mask_squared"] - sums["mask"] ** 2 / sums["judged"]).sum() / between_dof
    within_mean_square = (sums["mask"] - sums["mask_squared"]).sum() / within_dof
    if between_mean_square <= within_mean_square:
        return 0.0
    cluster_size = (sums["judged"] - sums["judged_squared"] / sums["judged"]).sum() / between_dof
    excess_mean_square = between_mean_square - within_mean_square
    return float(excess_mean_square / (between_mean_square + (cluster_size - 1) * within_mean_square))
