"""A two-stage detector in the style of Faster R-CNN (Ren et al. 2015): low-threshold proposals, then a verifier."""

from dataclasses import replace

import numpy as np

from inference.detections import Detections, apply_nms
from inference.detectors.one_stage import OneStageDetector
from inference.imaging.boxes import compute_box_centres
from inference.imaging.cropping import crop_box
from inference.runtime.onnx_model import OnnxModel

VERIFIER_CROP_SCALE = 1.7  # the crop's side over the proposal's size; it allows for an inaccurate proposal
MIN_PROPOSAL_SCORE, MIN_SCORE = 0.1, 0.5
MAX_PROPOSALS = {False: 8, True: 200}  # by `include_small`


def encode_box_offsets(proposal: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the verifier's target: the centre offset and log sides of `box`, relative to the size of `proposal`."""
    size = np.sqrt(proposal[2] * proposal[3])
    return np.r_[(box[:2] + box[2:] / 2 - proposal[:2] - proposal[2:] / 2) / size, np.log(box[2:] / size)]


class TwoStageDetector:
    def __init__(self, proposer: OneStageDetector, verifier: OnnxModel) -> None:
        self.proposer, self.verifier = proposer, verifier

    def detect_faces(self, photos: list[np.ndarray], *, include_small: bool = False) -> list[Detections]:
        proposals = self.proposer.detect_faces(photos, include_small=include_small, min_score=MIN_PROPOSAL_SCORE)
        verified = (
            self.verify_proposals(photo, faces[: MAX_PROPOSALS[include_small]])
            for photo, faces in zip(photos, proposals, strict=True)
        )
        return [apply_nms(faces[faces.scores > MIN_SCORE]) for faces in verified]

    def verify_proposals(self, photo: np.ndarray, faces: Detections) -> Detections:
        """Return `faces` with the verifier's boxes and scores."""
        if not len(faces):
            return faces
        crops = [crop_box(photo, box, self.verifier.input_size, VERIFIER_CROP_SCALE) for box in faces.boxes]
        outputs = self.verifier(crops)
        centres = compute_box_centres(faces.boxes) + outputs[:, 1:3] * faces.sizes[:, None]
        sides = np.exp(outputs[:, 3:5]) * faces.sizes[:, None]
        return replace(faces, boxes=np.hstack([centres - sides / 2, sides]), scores=1 / (1 + np.exp(-outputs[:, 0])))
