"""Find faces that recur at one position beside the passengers: a conductor, a driver, a poster or a headrest."""

from typing import NamedTuple

import numpy as np

from inference.cascade.camera_profile import StaticFace

MIN_RECURRENCE = 0.45  # the share of sampled photos that show the face
MIN_ACCOMPANIED_SHARE = 0.5  # the share of those that also show another face
# Median distances from the cluster's centre, in face sizes. Passengers at a turnstile also recur at about one position,
# often with a queue behind them. So a face that moves a little is static only if the others are comparable in size.
MAX_RIGID_SPREAD, MAX_SPREAD = 0.07, 0.16
MIN_COMPANION_SIZE_RATIO = 0.7
MAX_STATIC_FACES = 4


class FaceSample(NamedTuple):
    """All faces of a camera's sampled photos, in uncorrected frame units."""

    photo_indices: np.ndarray  # (n,)
    centres: np.ndarray  # (n, 2)
    sizes: np.ndarray  # (n,)

    def select_faces(self, keep_mask: np.ndarray) -> FaceSample:
        return FaceSample(*(column[keep_mask] for column in self))


def find_static_faces(sample: FaceSample, photo_count: int) -> tuple[tuple[StaticFace, ...], np.ndarray]:
    """Return the static faces, and a mask of the faces of `sample` that match none of them.

    The most rigid cluster is removed first. So a driver beside a headrest is then alone, and stays the subject.
    """
    static_faces: list[StaticFace] = []
    is_moving = np.ones(len(sample.sizes), bool)
    while len(static_faces) < MAX_STATIC_FACES:
        remaining = sample.select_faces(is_moving)
        candidates = [_test_cluster(remaining, index, photo_count) for index in range(len(remaining.sizes))]
        if not any(candidates):
            break
        _, static_face = min(candidate for candidate in candidates if candidate)
        static_faces.append(static_face)
        is_moving &= ~static_face.match_faces(sample.centres, sample.sizes)
    return tuple(static_faces), is_moving


def _test_cluster(sample: FaceSample, seed_index: int, photo_count: int) -> tuple[float, StaticFace] | None:
    """Return the spread and the median of the cluster around one face, if that cluster is static."""
    seed_x, seed_y = sample.centres[seed_index]
    seed = StaticFace(seed_x, seed_y, sample.sizes[seed_index])
    is_member = seed.match_faces(sample.centres, sample.sizes)
    members = sample.select_faces(is_member)
    member_photos = np.unique(members.photo_indices)
    if len(member_photos) < MIN_RECURRENCE * photo_count:
        return None
    centre, size = np.median(members.centres, axis=0), float(np.median(members.sizes))
    distances = np.linalg.norm(sample.centres - centre, axis=1) / size
    spread = float(np.median(distances[is_member]))
    is_companion = ~is_member & (distances > 0.5) & np.isin(sample.photo_indices, member_photos)
    if spread > MAX_RIGID_SPREAD:
        is_companion &= sample.sizes >= MIN_COMPANION_SIZE_RATIO * size
    accompanied_count = len(np.unique(sample.photo_indices[is_companion]))
    if spread > MAX_SPREAD or accompanied_count < MIN_ACCOMPANIED_SHARE * len(member_photos):
        return None
    x, y = centre.round(3).tolist()
    return spread, StaticFace(x, y, round(size, 3))
