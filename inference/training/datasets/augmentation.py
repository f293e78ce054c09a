"""Photometric augmentation: the colour, blur, exposure and noise of a cheap camera on a moving bus."""

import cv2
import numpy as np

GREY_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
NOISE_SIDE = 512
NOISE = np.random.default_rng(0).normal(size=(NOISE_SIDE, NOISE_SIDE, 1)).astype(np.float32).repeat(3, axis=2)
INFRARED_PROBABILITY = 0.25
SKIN_CHROMA = (0, 133, 77), (255, 177, 127)  # bounds in YCrCb, after Chai and Ngan 1999


def augment_image(image: np.ndarray, face_width: float, rng: np.random.Generator) -> np.ndarray:
    """Randomise the colour, sharpness, exposure and noise of a BGR image. Blur is proportional to `face_width`."""
    is_infrared = rng.random() < INFRARED_PROBABILITY
    image = _simulate_infrared(image, rng) if is_infrared else _jitter_colour(image, rng)
    image = _apply_blur(image, face_width, rng)
    image = _jitter_exposure(image, rng)
    if is_infrared:
        image = _add_hot_spot(image, face_width, rng)
    image = _add_noise(image, rng.uniform(0, 6 if rng.random() < 0.3 else 3), rng)
    if rng.random() < 0.4:
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image


def simulate_night_mode(image: np.ndarray, face_width: float, rng: np.random.Generator) -> np.ndarray:
    """Return a BGR image as a camera with an infrared illuminator would take it."""
    return _add_hot_spot(_simulate_infrared(image, rng), face_width, rng)


def _apply_gamma(image: np.ndarray, gamma: float, gain: float = 1) -> np.ndarray:
    return cv2.LUT(image, (255 * gain * GREY_LEVELS**gamma).astype(np.uint8))


def _jitter_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    saturation = 0 if rng.random() < 0.05 else rng.uniform(0.5, 1.35)
    max_cast = 0.35 if rng.random() < 0.2 else 0.1  # sodium lamps, blue LEDs or a missing infrared filter
    channel_gains = rng.uniform(1 - max_cast, 1 + max_cast, (3, 1))
    colour_matrix = (saturation * np.eye(3) + (1 - saturation) / 3) * channel_gains
    return _apply_gamma(cv2.transform(image, colour_matrix), np.exp(rng.uniform(-0.4, 0.4)))


def _simulate_infrared(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Convert to grey, weighted toward red. Most dyes reflect near infrared, so cloth may be bleached too."""
    channel_weights = rng.dirichlet((0.3, 0.7, 3))
    grey = cv2.transform(image, channel_weights[None])
    if rng.random() < 0.3:
        is_skin = cv2.inRange(cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb), *SKIN_CHROMA)
        cloth_weight = cv2.blur(255 - is_skin, (5, 5)).astype(np.float32) * np.float32(rng.uniform(0.4, 1) / 255)
        bleached = cv2.convertScaleAbs(grey, alpha=0.45, beta=rng.uniform(90, 140))
        grey = cv2.blendLinear(bleached, grey, cloth_weight, 1 - cloth_weight)
    return cv2.cvtColor(_apply_gamma(grey, rng.uniform(0.5, 1.1)), cv2.COLOR_GRAY2BGR)


def _add_hot_spot(image: np.ndarray, face_width: float, rng: np.random.Generator) -> np.ndarray:
    """Multiply by the Gaussian beam of an infrared illuminator, which can saturate its centre.

    A beam is several faces wide. A detector must see all of it, or it takes the bright disc for a near face.
    """
    axis = np.linspace(-1, 1, 16, dtype=np.float32)
    falloff = rng.uniform(0, min(1.5, 0.15 * (len(image) / face_width) ** 2))
    centre_x, centre_y = (rng.uniform(-1, 1, 2) / (1 + 2 * falloff)).tolist()
    squared_distance = (axis[None] - centre_x) ** 2 + (axis[:, None] - centre_y) ** 2
    beam = np.exp(-squared_distance * falloff) * rng.uniform(1, 1.75)
    gain = cv2.resize(beam[..., None].repeat(3, axis=2), image.shape[1::-1])
    return cv2.multiply(image, gain, dtype=cv2.CV_8U)


def _apply_blur(image: np.ndarray, face_width: float, rng: np.random.Generator) -> np.ndarray:
    """Apply motion blur, a low sensor resolution or interlacing; or return `image` unchanged."""
    choice = rng.random()
    if choice < 0.18:
        blur_length = 1 + int(face_width * np.exp(rng.uniform(np.log(0.04), np.log(0.4))))
        kernel_size = (blur_length, int(rng.integers(1, 3)))
        return cv2.blur(image, kernel_size if rng.random() < 0.75 else kernel_size[::-1])
    if choice < 0.28 and (scale := rng.uniform(18, 50) / face_width) < 1:
        downscaled = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return cv2.resize(downscaled, image.shape[1::-1])
    if choice > 0.95:
        field_offset = 1 + int(face_width * rng.uniform(0, 0.12))
        image[::2, field_offset:] = image[::2, :-field_offset]
    return image


def _jitter_exposure(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Underexpose the image, or add veiling glare; or return it unchanged."""
    choice = rng.random()
    if choice < 0.3:
        return _apply_gamma(image, rng.uniform(1, 1.5), rng.uniform(0.15, 0.6))
    if choice < 0.43:
        corner_glare = rng.integers(150, size=(2, 2, 1), dtype=np.uint8).repeat(3, axis=2)
        glare = cv2.resize(corner_glare, image.shape[1::-1])
        return cv2.add(cv2.multiply(image, 255 - glare, scale=rng.uniform(0.5, 1) / 255), glare)
    return image


def _add_noise(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    top, left = rng.integers(NOISE_SIDE - height), rng.integers(NOISE_SIDE - width)
    return cv2.addWeighted(image, 1, NOISE[top : top + height, left : left + width], sigma, 0, dtype=cv2.CV_8U)
