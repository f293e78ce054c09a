"""The thresholds and calibration that belong to one set of weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CascadeParameters:
    fast_classifier_threshold: float = 0.96  # below this probability, the first-stage classifier defers
    classifier_weight: float = 0.3  # of its log probabilities, when fused with the large classifier's
    expert_weight: float = 0.85
    class_logit_biases: tuple[float, float, float] = (0.75, 0.0, 0.0)  # from the training prior to the deployment prior
    # The logit that a detection is a face: intercept, per unit of detector score, per unit of classifier log odds.
    face_logit_coefficients: tuple[float, float, float] = (-2.0, 6.0, 0.8)
    # Infrared light removes colour and overexposes skin, which then resembles a mask. Zeros disable this treatment.
    monochrome_confidence_threshold: float = 0  # a monochrome face needs at least this probability at every stage
    monochrome_mask_bias: float = 0  # added to its `mask` logit
    # Piecewise linear, from a verdict's fused probability to its observed accuracy.
    calibration_probabilities: tuple[float, ...] = (0, 0.7, 0.86, 0.94, 0.96, 1)
    calibration_accuracies: tuple[float, ...] = (0, 0.66, 0.76, 0.93, 0.987, 0.99)
