"""What is known about a model's misclassification: the bundled prior, updated by the city's audit.

The quantity is the response matrix: the expected number of each judged verdict per passenger of each true class. It
includes missed faces and false detections, and does not depend on the rate, so it applies to every line and day.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from scipy.special import expit, gammaln

from analysis.statistics.confusion_prior import AUDITED_VERDICTS, ConfusionPrior

MIN_LABEL_COUNT = 100  # before an audit applies, not counting `unsure`
SAMPLE_COUNT = 2000
EMPTY_SCENE_RATIO = 0.03  # the prior mean of events without a passenger, per event with one
MIN_FEASIBLE_SHARE = 0.05  # of the prior's samples, kept even if the counts contradict them
# The prior of an audited cell is an equal mixture of the measured one and this vague gamma distribution, so that an
# audit overrules the measurements where the city's cameras differ.
VAGUE_SHAPE, VAGUE_ERROR_ODDS = 0.4, 0.1
# A harder camera errs more in every class, so the priors of all cells share one of these equally likely multipliers.
# The classes that an audit has many labels of then inform those that it has few of.
DIFFICULTIES = np.array([0.5, 1, 2, 4])
PREVALENCE_SHAPE = 0.5  # of the gamma prior of each true class's share
GIBBS_ITERATIONS = 8
UNSURE_CONCENTRATION = 0.25  # of the Dirichlet distribution of the true classes behind `unsure` labels

type AuditStatus = Literal["applies", "too_few_labels", "uninformative"]


@dataclass(frozen=True, eq=False)
class ErrorModel:
    response: np.ndarray  # (true classes, verdicts), both in the order of MASK_CLASSES
    error_basis: np.ndarray  # (true classes, verdicts, n): `response` errs by this times n standard normal variates
    label_count: int = 0

    @property
    def is_audited(self) -> bool:
        return self.label_count > 0

    @classmethod
    def from_samples(cls, responses: np.ndarray, label_count: int = 0) -> Self:
        """Summarise `responses` (samples, true classes, verdicts) by their mean and covariance."""
        variances, axes = np.linalg.eigh(np.cov(responses.reshape(len(responses), -1), rowvar=False))
        error_basis = axes * np.sqrt(variances.clip(0))
        return cls(responses.mean(axis=0), error_basis.reshape(3, 3, -1), label_count)

    @classmethod
    def from_prior(cls, prior: ConfusionPrior, verdict_counts: np.ndarray) -> Self:
        """Return the model without an audit. `verdict_counts` are the city's totals of the judged verdicts.

        Samples that imply a negative number of passengers are rejected. For example, a model that gives 1% `mask`
        verdicts cannot have a false positive rate of 2%.
        """
        rng = np.random.default_rng(0)
        confusions = prior.sample_matrices(rng, SAMPLE_COUNT)
        empty_scene_ratios = rng.exponential(EMPTY_SCENE_RATIO, (SAMPLE_COUNT, 1, 1))
        responses = confusions[:, :3, :3] + empty_scene_ratios * confusions[:, 3:, :3]

        passenger_counts = verdict_counts @ np.linalg.inv(responses)
        sampling_margins = 2 * np.sqrt(verdict_counts + 4)
        slacks = (passenger_counts + sampling_margins).min(axis=1)
        min_slack = min(0, np.quantile(slacks, 1 - MIN_FEASIBLE_SHARE))
        return cls.from_samples(responses[slacks >= min_slack])

    @classmethod
    def from_audit(cls, prior: ConfusionPrior, results: pd.DataFrame) -> Self:
        """Return the posterior given one audit's rows of `db.repositories.audits.fetch_results`."""
        label_counts, unsure_counts, verdict_shares = _tabulate_audit(results)
        rng = np.random.default_rng(0)
        class_probabilities = _sample_class_probabilities(prior, label_counts, verdict_shares, rng)
        responses = _compute_responses(class_probabilities * verdict_shares)

        # `unsure` labels could be of any class. They add variance, and leave the estimate where the others put it.
        unsure_shares = unsure_counts / (unsure_counts + label_counts.sum(axis=0)).clip(1)
        unsure_classes = rng.dirichlet(np.full(3, UNSURE_CONCENTRATION), SAMPLE_COUNT)
        unsure_classes = np.pad(unsure_classes, [(0, 0), (0, 1)])[:, :, None]
        imputed_probabilities = class_probabilities * (1 - unsure_shares) + unsure_classes * unsure_shares
        deviations = _compute_responses(imputed_probabilities * verdict_shares) - responses
        signs = rng.choice([-1, 1], (SAMPLE_COUNT, 1, 1))
        error_basis = cls.from_samples(responses + signs * deviations).error_basis

        response = _compute_responses(class_probabilities.mean(axis=0) * verdict_shares)
        return cls(response, error_basis, int(label_counts.sum()))

    @classmethod
    def from_mixture(cls, models: Sequence[ErrorModel], shares: Sequence[float]) -> Self:
        """Return the model of a day whose events were classified by `models`, in the proportions `shares`."""
        weights = np.divide(shares, sum(shares))
        response = np.tensordot(weights, [model.response for model in models], axes=1)
        # With square roots, the covariance is the weighted mean: the models' errors are not assumed to cancel.
        bases = [np.sqrt(weight) * model.error_basis for weight, model in zip(weights, models, strict=True)]
        return cls(response, np.concatenate(bases, axis=2), min(model.label_count for model in models))


def get_audit_status(results: pd.DataFrame) -> AuditStatus:
    """Return whether the audit with these rows of `db.repositories.audits.fetch_results` applies, or why not."""
    label_counts, _, verdict_shares = _tabulate_audit(results)
    if label_counts.sum() < MIN_LABEL_COUNT:
        return "too_few_labels"
    stratum_label_counts = label_counts.sum(axis=0)
    masked_shares = label_counts[0] / stratum_label_counts.clip(1)
    other_weights = verdict_shares[1:3] * (stratum_label_counts[1:3] > 0)
    if stratum_label_counts[0] and other_weights.any():
        is_better_than_chance = masked_shares[0] > np.average(masked_shares[1:3], weights=other_weights)
        # If no label of one kind exists, the audit still bounds the rate, and the prior supplies the rest.
        if not is_better_than_chance and 0 < label_counts[0].sum() < label_counts[:3].sum():
            return "uninformative"
    return "applies"


def build_error_model(prior: ConfusionPrior, results: pd.DataFrame, verdict_counts: np.ndarray) -> ErrorModel:
    """Return the posterior given the latest audit in `results` that applies, or else the prior."""
    for _, audit_results in reversed(list(results.groupby("audit"))):
        if get_audit_status(audit_results) == "applies":
            return ErrorModel.from_audit(prior, audit_results)
    return ErrorModel.from_prior(prior, verdict_counts)


def _tabulate_audit(results: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the label counts (true classes, verdicts), each verdict's `unsure` count, and its share of the events."""
    labels = [*AUDITED_VERDICTS, "unsure"]
    counts = np.zeros((len(labels), len(AUDITED_VERDICTS)))
    stratum_sizes = np.full(len(AUDITED_VERDICTS), 0.5)  # a verdict that never occurred keeps a negligible share
    for verdict, stratum_size, label, count in results[["verdict", "stratum", "label", "count"]].to_numpy():
        verdict_index = AUDITED_VERDICTS.index(verdict)
        stratum_sizes[verdict_index] = stratum_size
        if label in labels:
            counts[labels.index(label), verdict_index] += count
    return counts[:-1], counts[-1], stratum_sizes / stratum_sizes.sum()


def _sample_class_probabilities(
    prior: ConfusionPrior, label_counts: np.ndarray, verdict_shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return posterior samples of P(true class | verdict), as (samples, true classes, verdicts).

    An audit is stratified by verdict, so each cell's count is modelled as Poisson. Its mean is the class's prevalence,
    times the odds of that verdict against the correct one, times the stratum's sampling weight. The odds have gamma
    priors, and each sample is the end of its own short Gibbs chain.
    """
    exposures = label_counts.sum(axis=0) / verdict_shares
    is_error = ~np.eye(len(AUDITED_VERDICTS), dtype=bool)
    measured_shapes, measured_rates = prior.compute_odds_parameters()
    # These are (measured or vague, difficulties or 1, 1, true classes, verdicts).
    prior_shapes = np.stack([measured_shapes, np.full_like(measured_shapes, VAGUE_SHAPE)])[:, None, None]
    prior_rates = np.stack([measured_rates, np.full_like(measured_rates, VAGUE_SHAPE / VAGUE_ERROR_ODDS)])
    prior_rates = prior_rates[:, None, None] / DIFFICULTIES[:, None, None, None]
    shapes = prior_shapes + label_counts
    log_constants = gammaln(shapes) - gammaln(prior_shapes) + prior_shapes * np.log(prior_rates)

    odds = np.tile(measured_shapes / measured_rates, (SAMPLE_COUNT, 1, 1))
    for _ in range(GIBBS_ITERATIONS):
        prevalence_rates = odds @ exposures + PREVALENCE_SHAPE / verdict_shares.clip(EMPTY_SCENE_RATIO)
        prevalences = rng.gamma(label_counts.sum(axis=1) + PREVALENCE_SHAPE, 1 / prevalence_rates)[:, :, None]
        rates = prior_rates + prevalences * exposures
        log_evidence = log_constants - shapes * np.log(rates)
        difficulty_evidence = np.logaddexp(*log_evidence[..., is_error]).sum(axis=2)
        difficulty_indices = (difficulty_evidence + rng.gumbel(size=difficulty_evidence.shape)).argmax(axis=0)
        chosen = (slice(None), difficulty_indices, np.arange(SAMPLE_COUNT))
        is_measured = rng.random(odds.shape) < expit(np.subtract(*log_evidence[chosen]))
        error_odds = rng.gamma(np.where(is_measured, *shapes[:, 0])) / np.where(is_measured, *rates[chosen])
        odds = np.where(is_error, error_odds, 1)
    joint_shares = (prevalences * odds).clip(1e-12)
    probabilities: np.ndarray = joint_shares / joint_shares.sum(axis=1, keepdims=True)
    return probabilities


def _compute_responses(joint_shares: np.ndarray) -> np.ndarray:
    """Convert shares of events (..., 4 true classes, 4 verdicts) to response matrices (..., 3, 3)."""
    prevalences = joint_shares[..., :3, :].sum(axis=-1, keepdims=True)
    false_detections = joint_shares[..., 3:, :3] / prevalences.sum(axis=-2, keepdims=True)
    responses: np.ndarray = joint_shares[..., :3, :3] / prevalences + false_detections
    return responses
