"""Solve verdict counts for the true shares of the classes.

This is the correction of Rogan and Gladen (1978) for three classes. Errors are propagated by the delta method.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.statistics.error_models import ErrorModel
from analysis.statistics.rates import Z_95, compute_wilson_margins


@dataclass(frozen=True)
class CorrectedShares:
    """Each array is (rows, classes), in the order of MASK_CLASSES, unless stated."""

    shares: np.ndarray  # not clipped, so that differences are unbiased
    lower_margins: np.ndarray  # of the 95% interval from sampling alone
    upper_margins: np.ndarray
    model_errors: list[np.ndarray]  # for each error model (rows, classes, n): the response to its n error variates

    def compute_intervals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the shares, which lie in [0, 1] and sum to 1, and the bounds of their 95% intervals."""
        shares = self.shares.clip(0, 1)
        unmasked_shares = shares[:, 1:] + 1e-12
        shares[:, 1:] = (1 - shares[:, :1]) * unmasked_shares / unmasked_shares.sum(axis=1, keepdims=True)
        # Models of one city share its cameras, so their errors add up rather than cancel.
        model_margins = Z_95 * sum(np.linalg.norm(errors, axis=2) for errors in self.model_errors)
        lower_bounds = shares - np.hypot(self.lower_margins, model_margins)
        upper_bounds = shares + np.hypot(self.upper_margins, model_margins)
        return shares, lower_bounds.clip(0, 1), upper_bounds.clip(0, 1)


def correct_counts(counts: np.ndarray, error_models: Sequence[ErrorModel], sample_sizes: np.ndarray) -> CorrectedShares:
    """Correct `counts` (rows, models, verdicts), each model's part by its own item of `error_models`.

    `sample_sizes` are the rows' effective sizes. Every row must have a positive total.
    """
    verdict_shares = counts / counts.sum(axis=(1, 2), keepdims=True)
    inverses = [np.linalg.inv(model.response) for model in error_models]  # (verdicts, classes)
    passengers = [verdict_shares[:, index] @ inverse for index, inverse in enumerate(inverses)]
    class_totals = np.sum(passengers, axis=0)
    totals = class_totals.sum(axis=1, keepdims=True)
    shares = class_totals / totals

    # Half an event of each verdict keeps the slope defined where a verdict's share is 0 or 1.
    smoothed_shares = verdict_shares + verdict_shares.sum(axis=2, keepdims=True) * 0.5 / sample_sizes[:, None, None]
    smoothed_shares /= smoothed_shares.sum(axis=(1, 2), keepdims=True)
    unit_variances = np.zeros_like(shares)
    model_errors = []
    for index, (model, inverse) in enumerate(zip(error_models, inverses, strict=True)):
        # (rows, classes, verdicts): the derivative of each corrected share by each verdict's share.
        gradients = (inverse.T - shares[:, :, None] * inverse.sum(axis=1)) / totals[:, :, None]
        unit_variances += np.einsum("rcv,rv->rc", gradients**2, smoothed_shares[:, index])
        verdict_errors = np.tensordot(passengers[index], model.error_basis, axes=1)
        model_errors.append(gradients @ verdict_errors)

    pooled_shares = smoothed_shares.sum(axis=1).clip(1e-12, 1 - 1e-12)
    slopes = np.sqrt(unit_variances.clip(0) / (pooled_shares * (1 - pooled_shares)))
    lower_margins, upper_margins = compute_wilson_margins(verdict_shares.sum(axis=1).clip(0, 1), sample_sizes[:, None])
    return CorrectedShares(shares, slopes * lower_margins, slopes * upper_margins, model_errors)
