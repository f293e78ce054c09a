"""Sample a few frames of a short video clip, so that they can be classified like an event's photos."""

import io
import os
import re
from collections.abc import Iterator

import cv2
import numpy as np

SAMPLED_FRAME_COUNT = 4
MAX_SCANNED_FRAMES = 900  # 30 s at 30 frames a second; later frames are ignored
MAX_FRAME_SIDE = 4096  # px
MAX_STORED_SIDE = 1280  # px
# Only these containers are passed to FFmpeg, which would also open a playlist and the files that it names.
CONTAINER_SIGNATURE = re.compile(
    rb".{4}(?:ftyp|moov|mdat|wide)"  # MP4 and QuickTime
    rb"|RIFF.{4}AVI "
    rb"|\x1a\x45\xdf\xa3"  # Matroska and WebM
    rb"|G.{187}G.{187}G|.{4}G.{191}G.{191}G"  # MPEG-TS, without and with timecodes
    rb"|\x00\x00\x01\xba"  # MPEG-PS
    rb"|\x00\x00\x00\x01"  # raw H.264 and H.265
    rb"|\x30\x26\xb2\x75"  # ASF
    rb"|FLV\x01",
    re.DOTALL,
)
IMAGE_SIGNATURES = (b"\xff\xd8", b"\x89PNG", b"BM", b"II*\x00", b"MM\x00*")


def is_clip(content: bytes) -> bool:
    """Return True if `content` starts like a video container."""
    is_image = content.startswith(IMAGE_SIGNATURES) or content[8:12] == b"WEBP"
    return not is_image and CONTAINER_SIGNATURE.match(content) is not None


def sample_clip_frames(content: bytes) -> Iterator[bytes]:
    """Yield up to SAMPLED_FRAME_COUNT evenly spaced frames of the clip `content`, in order, as JPEG."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # a corrupt clip is reported as unreadable
    frames = _read_spaced_frames(content)
    count = min(SAMPLED_FRAME_COUNT, len(frames))
    for index in range(count):
        frame = frames[int((index + 0.5) * len(frames) / count)]
        yield cv2.imencode(".jpg", frame)[1].tobytes()


def _read_spaced_frames(content: bytes) -> list[np.ndarray]:
    """Keep every nth frame, doubling n as the clip goes on, since MPEG-TS does not state its frame count."""
    stream = io.BytesIO(content)
    capture = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])  # type: ignore[call-overload]
    frames: list[np.ndarray] = []
    stride = 1
    try:
        if max(capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)) > MAX_FRAME_SIDE:
            return []
        for index in range(MAX_SCANNED_FRAMES):
            if not capture.grab():
                break
            if index % stride:
                continue
            is_decoded, frame = capture.retrieve()
            if is_decoded:
                scale = min(1, MAX_STORED_SIDE / max(frame.shape))
                frames.append(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
            if len(frames) == 4 * SAMPLED_FRAME_COUNT:
                frames, stride = frames[::2], stride * 2
    finally:
        capture.release()
    return frames
