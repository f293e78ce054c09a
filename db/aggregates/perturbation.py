"""Add persistent noise to one day's verdict counts, for viewers.

Noise that is drawn for each query averages out over many queries. This noise is stored, and every query sums the same
values, so averaging converges to the perturbed counts and never to the exact ones.

A row's hours are pooled into blocks of at least MIN_BLOCK_JUDGED judged events. Each block's verdict counts get noise,
and are then spread over its hours in proportion to their judged events. No row takes verdicts from another, so the
sum over a whole day is unbiased for every line, region and stop. docs/privacy.md gives the resulting bounds.
"""

import hashlib
from statistics import NormalDist

import numpy as np

from core.enums import MASK_CLASSES

MIN_BLOCK_JUDGED = 50  # so that the noise's variance is at most about that of sampling; a smaller row is one block
BLOCK_NOISE_VARIANCE = 9  # of each verdict's count in a block
VARIANCE_SCALE = 100  # variances are stored as integers, in hundredths
# Each row moves events from one verdict to another, which leaves the judged count unchanged.
VERDICT_TRANSFERS = np.array([[1, -1, 0], [0, 1, -1], [-1, 0, 1]])
MAX_TRANSFER = 15  # events; beyond what a 32-bit uniform number can give
# The distribution of a transfer is a rounded normal. Each verdict takes part in two transfers.
TRANSFER_DISTRIBUTION = NormalDist(0, (BLOCK_NOISE_VARIANCE / 2) ** 0.5)
TRANSFER_CDF = [TRANSFER_DISTRIBUTION.cdf(size + 0.5) for size in range(-MAX_TRANSFER, MAX_TRANSFER)]


def perturb_hourly_counts(counts: np.ndarray, row_keys: np.ndarray, secret: bytes) -> np.ndarray:
    """Return `counts` (rows, hours, verdicts) with noise, and with its scaled variance as one more verdict.

    `row_keys` (rows, integers) identifies each row among all days of its table. The noise of a block is a function
    of `secret`, the row's key and the block's exact counts: a rerun repeats it, and any change draws it again, so
    that the difference between two revisions is noisy too. A count may become negative; clipping would bias sums.
    """
    verdict_counts = counts[:, :, : len(MASK_CLASSES)].astype(np.int64)
    judged_counts = verdict_counts.sum(axis=2)
    row_indices, hours = np.nonzero(judged_counts)  # the cells, ordered by row and then by hour
    cell_sizes = judged_counts[row_indices, hours]
    block_numbers = _number_blocks(judged_counts)[row_indices, hours]
    is_block_start = (np.diff(row_indices, prepend=-1) != 0) | (np.diff(block_numbers, prepend=-1) != 0)
    block_starts = np.flatnonzero(is_block_start)
    block_indices = is_block_start.cumsum() - 1  # of each cell

    block_counts = np.add.reduceat(verdict_counts[row_indices, hours], block_starts)
    messages = np.column_stack([row_keys[row_indices[block_starts]], hours[block_starts], block_counts])
    uniforms = _hash_to_uniforms(messages, secret)
    transfers = np.searchsorted(TRANSFER_CDF, uniforms[:, :3]) - MAX_TRANSFER
    mask_totals, incorrect_totals, _ = (block_counts + transfers @ VERDICT_TRANSFERS).T

    # Each cell covers an interval of its block's judged events, and gets that share of the block's totals.
    preceding_sizes = cell_sizes.cumsum() - cell_sizes
    interval_starts = preceding_sizes - preceding_sizes[block_starts][block_indices]
    block_sizes = block_counts.sum(axis=1)[block_indices]
    rounding_offsets = (uniforms[block_indices, 3] * block_sizes).astype(np.int64)  # random, so rounding is unbiased

    def spread_totals(block_totals: np.ndarray) -> np.ndarray:
        totals = block_totals[block_indices]
        lower_bounds = (totals * interval_starts + rounding_offsets) // block_sizes
        upper_bounds = (totals * (interval_starts + cell_sizes) + rounding_offsets) // block_sizes
        shares: np.ndarray = upper_bounds - lower_bounds
        return shares

    mask_counts, incorrect_counts = spread_totals(mask_totals), spread_totals(incorrect_totals)
    none_counts = cell_sizes - mask_counts - incorrect_counts
    variances = spread_totals(np.full(len(block_starts), BLOCK_NOISE_VARIANCE * VARIANCE_SCALE))
    perturbed = np.pad(counts, [(0, 0), (0, 0), (0, 1)])
    perturbed[row_indices, hours, : len(MASK_CLASSES)] = np.column_stack([mask_counts, incorrect_counts, none_counts])
    perturbed[row_indices, hours, -1] = variances
    return perturbed


def clip_verdict_counts(mask: np.ndarray, incorrect: np.ndarray, none: np.ndarray) -> dict[str, np.ndarray]:
    """Return sums of perturbed counts by verdict, with no negative value and with the same judged count."""
    judged_counts = mask + incorrect + none
    mask = mask.clip(0, judged_counts)
    incorrect = incorrect.clip(0, judged_counts - mask)
    return dict(zip(MASK_CLASSES, (mask, incorrect, judged_counts - mask - incorrect), strict=True))


def _number_blocks(judged_counts: np.ndarray) -> np.ndarray:
    """Return the block number of each hour of `judged_counts` (rows, hours). A remainder joins the last block."""
    block_numbers = np.zeros_like(judged_counts)
    open_sizes = np.zeros(len(judged_counts), np.int64)
    remaining_sizes = judged_counts.sum(axis=1)
    for hour in range(judged_counts.shape[1] - 1):
        open_sizes += judged_counts[:, hour]
        remaining_sizes -= judged_counts[:, hour]
        is_complete = (open_sizes >= MIN_BLOCK_JUDGED) & (remaining_sizes >= MIN_BLOCK_JUDGED)
        open_sizes[is_complete] = 0
        block_numbers[:, hour + 1] = block_numbers[:, hour] + is_complete
    return block_numbers


def _hash_to_uniforms(messages: np.ndarray, secret: bytes) -> np.ndarray:
    """Return four numbers in (0, 1) for each row of the integers `messages`, as a keyed hash of that row."""
    digests = [hashlib.blake2b(row.tobytes(), key=secret, digest_size=16).digest() for row in messages.astype("<i8")]
    return (np.frombuffer(b"".join(digests), "<u4").reshape(-1, 4) + 0.5) / 2**32
