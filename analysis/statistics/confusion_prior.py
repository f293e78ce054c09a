"""The prior distribution of a model's confusion matrix, from the bundled measurements on held-out faces."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import gammaln

from core.enums import MASK_CLASSES, Verdict
from core.paths import BUNDLED_MODEL_DIRECTORY

CONFUSION_MATRIX_PATH = BUNDLED_MODEL_DIRECTORY / "confusion_matrices.json"
AUDITED_VERDICTS = (*MASK_CLASSES, Verdict.NO_FACE.value)  # also the true classes, where `no_face` is an empty scene
PSEUDOCOUNT = 0.5  # Jeffreys' prior, which keeps an unobserved error possible
# Candidates for the Dirichlet concentration. A few sources cannot establish a higher one than the last.
CONCENTRATION_GRID = np.geomspace(5, 300, 60)
UNKNOWN_MODEL_VARIANCE_FACTOR = 4

type Sources = Mapping[str, Mapping[str, Sequence[float]]]  # verdict counts by data set or camera, and by true class


@dataclass(frozen=True, eq=False)
class ConfusionPrior:
    """For each true class, a beta distribution of the verdict `mask`, and a Dirichlet one of the others given not it.

    With one Dirichlet distribution, a camera that confuses `incorrect` with `none` would widen the rate's interval.
    """

    mask_parameters: np.ndarray  # (true classes, `mask` or another verdict)
    other_parameters: np.ndarray  # (true classes, the other verdicts)

    @classmethod
    def from_dirichlet(cls, parameters: np.ndarray) -> Self:
        """Return the prior whose rows have the Dirichlet `parameters` (true classes, verdicts)."""
        return cls(_merge_other_verdicts(parameters), parameters[:, 1:])

    @classmethod
    def from_sources(cls, sources: Sources, spread_sources: Sources) -> Self:
        """Return the prior for a new camera, whose mean pools the faces of `sources`, seen by an ordinary camera.

        `spread_sources` are unusually hard or easy, so they add only to the variance between sources.
        """
        mask_rows, other_rows = [], []
        for true_class in AUDITED_VERDICTS:
            counts = _stack_counts([*sources.values(), *spread_sources.values()], true_class)
            pooled_counts = _stack_counts(sources.values(), true_class).sum(axis=0)
            mask_rows.append(_fit_dirichlet(_merge_other_verdicts(pooled_counts), _merge_other_verdicts(counts)))
            other_rows.append(_fit_dirichlet(pooled_counts[1:], counts[:, 1:]))
        return cls(np.array(mask_rows), np.array(other_rows))

    def scale_variance(self, factor: float) -> ConfusionPrior:
        return ConfusionPrior(self.mask_parameters / factor, self.other_parameters / factor)

    def sample_matrices(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return confusion matrices, as (count, true classes, verdicts)."""
        alphas, betas = self.mask_parameters.T
        mask_shares = rng.beta(alphas, betas, (count, len(AUDITED_VERDICTS)))[:, :, None]
        other_shares = np.stack([rng.dirichlet(row, count) for row in self.other_parameters], axis=1)
        return np.concatenate([mask_shares, (1 - mask_shares) * other_shares], axis=2)

    def compute_odds_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Return gamma shapes and rates (true classes, verdicts) for each verdict's odds against the correct one."""
        mask_concentrations = self.mask_parameters.sum(axis=1, keepdims=True)
        other_totals = self.other_parameters.sum(axis=1, keepdims=True)
        mask_shares = self.mask_parameters[:, :1] / mask_concentrations
        means = np.hstack([mask_shares, (1 - mask_shares) * self.other_parameters / other_totals])
        concentrations = np.broadcast_to(mask_concentrations, means.shape).copy()
        concentrations[1:, 1:] = (other_totals / (1 - mask_shares))[1:]
        return concentrations * means, concentrations * means.diagonal()[:, None]


def _stack_counts(sources: Iterable[Mapping[str, Sequence[float]]], true_class: str) -> np.ndarray:
    return np.array([source[true_class] for source in sources if true_class in source], float)


def _merge_other_verdicts(counts: np.ndarray) -> np.ndarray:
    return np.stack([counts[..., 0], counts[..., 1:].sum(axis=-1)], axis=-1)


def _fit_dirichlet(pooled_counts: np.ndarray, source_counts: np.ndarray) -> np.ndarray:
    """Return parameters with the mean of `pooled_counts`, and its variance plus that between `source_counts`."""
    posterior_counts = pooled_counts + PSEUDOCOUNT
    total = posterior_counts.sum()
    variance = 1 / (_fit_concentration(source_counts) + 1) + 1 / (total + 1)  # in units of mean * (1 - mean)
    parameters: np.ndarray = posterior_counts / total * max(1 / variance - 1, 1)
    return parameters


def _fit_concentration(counts: np.ndarray) -> float:
    """Return the concentration that maximises the Dirichlet-multinomial likelihood of `counts` (sources, verdicts)."""
    # A verdict that never occurred says nothing about the variation, and would pass for overdispersion.
    counts = counts[:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return float(CONCENTRATION_GRID[-1])
    parameters = CONCENTRATION_GRID[:, None, None] * counts.sum(axis=0) / counts.sum()
    log_likelihoods = (gammaln(parameters + counts) - gammaln(parameters)).sum(axis=2)
    concentrations = CONCENTRATION_GRID[:, None]
    log_likelihoods -= gammaln(concentrations + counts.sum(axis=1)) - gammaln(concentrations)
    return float(CONCENTRATION_GRID[log_likelihoods.sum(axis=1).argmax()])


@cache
def load_confusion_prior(model_id: str) -> ConfusionPrior:
    """Return the prior for `model_id`, such as `default-0123456789ab`.

    A model that was not measured, such as a fine-tuned one, gets its profile's mean with a larger variance.
    """
    entries = json.loads(CONFUSION_MATRIX_PATH.read_text())
    measured_entry = next((entry for entry in entries if model_id in entry["model_ids"]), None)
    profile = model_id.rpartition("-")[0]
    entry = measured_entry or next((entry for entry in entries if entry["profile"] == profile), entries[0])
    prior = ConfusionPrior.from_sources(entry["sources"], entry["spread_sources"])
    return prior if measured_entry else prior.scale_variance(UNKNOWN_MODEL_VARIANCE_FACTOR)
