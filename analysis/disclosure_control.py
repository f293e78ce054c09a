"""Perturb each figure that viewers see, on top of the stored noise of `db.aggregates.perturbation`.

The stored noise protects verdicts from any number of queries. This layer also blurs the numbers of events and the
threshold for withholding a row. It follows the cell key method of the UK Office for National Statistics: the noise is
a pseudorandom function of a cell's contents, so equal cells get equal noise, however they are selected.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from analysis.cache import ResultCache
from analysis.city_metadata import CACHE_SIZE, CityMetadata
from core.enums import MASK_CLASSES
from db.aggregates.aggregate_queries import CountReader

MAX_RATE_NOISE = 0.15  # a row is withheld if the stored noise in its rate has a larger standard deviation
NOISE_STANDARD_DEVIATION = 2.0
MAX_NOISE = 8
COUNT_COLUMNS = ("events", "mask", "incorrect", "none")

NOISE_VALUES = np.arange(-MAX_NOISE, MAX_NOISE + 1)
_NOISE_WEIGHTS = np.exp(-0.5 * (NOISE_VALUES / NOISE_STANDARD_DEVIATION) ** 2)  # a discrete Gaussian
NOISE_THRESHOLDS = 2**32 * np.cumsum(_NOISE_WEIGHTS)[:-1] / _NOISE_WEIGHTS.sum()


def perturb_metadata(metadata: CityMetadata, perturbed_reader: CountReader, key: bytes) -> CityMetadata:
    """Return a copy of `metadata` that holds no exact verdict count, and through which none can be queried."""
    model_counts = metadata.model_counts.assign(events=metadata.model_counts[list(MASK_CLASSES)].sum(axis=1))
    model_counts = perturb_counts(model_counts, key).drop(columns="events")
    return replace(metadata, model_counts=model_counts, count_reader=perturbed_reader, cache=ResultCache(CACHE_SIZE))


def perturb_counts[Table: (pd.DataFrame, dict[str, Any])](counts: Table, key: bytes) -> Table:
    """Return `counts` with noise in COUNT_COLUMNS. No count is negative, and the verdicts sum to at most `events`.

    `key` is a secret of 32 bytes. A row without events stays zero.
    """
    exact_counts = np.column_stack([np.asarray(counts[name], "int64") for name in COUNT_COLUMNS])
    event_count, mask_count, incorrect_count, none_count = exact_counts.T
    mask_noise, unmasked_noise, incorrect_noise, unjudged_noise = _generate_noise(exact_counts, key).T * (
        event_count > 0
    )
    unjudged_count = event_count - mask_count - incorrect_count - none_count

    # Zeros are perturbed too: otherwise a count that leaves zero would disclose the added passenger's verdict.
    # `incorrect` and `none` are perturbed as one sum and then split, so that a rate has two noise terms, not three.
    noisy_mask = np.maximum(mask_count + mask_noise, 0)
    noisy_unmasked = np.maximum(incorrect_count + none_count + unmasked_noise, 0)
    noisy_incorrect = np.clip(incorrect_count + incorrect_noise, 0, noisy_unmasked)
    noisy_unjudged = np.maximum(unjudged_count + unjudged_noise, 0)
    noisy_columns = {
        "events": noisy_mask + noisy_unmasked + noisy_unjudged,
        "mask": noisy_mask,
        "incorrect": noisy_incorrect,
        "none": noisy_unmasked - noisy_incorrect,
    }
    if isinstance(counts, pd.DataFrame):
        return counts.assign(**noisy_columns)
    return counts | noisy_columns


def compute_noise_variance(
    rate: np.ndarray, judged_count: np.ndarray, stored_variance: np.ndarray | float = 0
) -> np.ndarray:
    """Return the variance that `perturb_counts` and the stored noise add to `rate`, by the delta method."""
    return (NOISE_STANDARD_DEVIATION**2 * (rate**2 + (1 - rate) ** 2) + stored_variance) / judged_count**2


def _generate_noise(exact_counts: np.ndarray, key: bytes) -> np.ndarray:
    """Return integer noise of shape (row_count, 4), as a keyed function of each row of `exact_counts`."""
    # A row's four 32-bit counts are one AES block, so ECB applies one pseudorandom permutation to each row.
    encryptor = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    ciphertext = encryptor.update(exact_counts.astype("<u4").tobytes())
    uniform_integers = np.frombuffer(ciphertext, "<u4").reshape(exact_counts.shape)
    return NOISE_VALUES[np.searchsorted(NOISE_THRESHOLDS, uniform_integers)]
