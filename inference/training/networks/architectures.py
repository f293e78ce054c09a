"""The networks' architectures. Each takes BGR pixels from 0 to 255.

Layers' `name=` strings are stored in model files and read back for fine-tuning, so they must not change.
"""

from math import log

import keras
from keras import layers

from core.enums import MASK_CLASSES, Verdict
from inference.training.networks.backbones import apply_conv_bn, apply_dinov2, apply_mobilenet_v3, apply_mobilenet_v4
from inference.training.networks.layers import ImageStandardisation, Tensor, TokenPooling

DETECTOR_CHANNELS = 48
DETECTOR_OUTPUTS = 15  # a score, a box and five landmarks; see OneStageDetector
FACE_CLASS_NAMES = (*MASK_CLASSES, Verdict.NO_FACE.value)
BINARY_CLASS_NAMES = (Verdict.MASK.value, Verdict.NONE.value)
HAND_CLASS_NAMES = ("hand", "no_hand")
LOGITS_LAYER_NAME = "outcomes"


def build_detector() -> keras.Model:
    """Build the one-stage face detector, for any input whose sides are multiples of 32."""
    images = keras.Input((None, None, 3), name="images")
    feature_maps = apply_mobilenet_v3(ImageStandardisation()(images))
    x = None
    for level, block_count in ((2, 0), (1, 1), (0, 2)):
        lateral = apply_conv_bn(feature_maps[level], (f"lateral{level}", f"lateral{level}.bn"), DETECTOR_CHANNELS)
        x = lateral if x is None else layers.Add()([lateral, layers.UpSampling2D()(x)])
        for block_index in range(block_count):
            name = f"neck{level}.{block_index}"
            x = apply_conv_bn(layers.Activation("relu")(x), (f"{name}.dw", f"{name}.bn1"), None, 3)
            x = apply_conv_bn(x, (f"{name}.pw", f"{name}.bn2"), DETECTOR_CHANNELS)
    return _add_detection_head(images, x, 8)


def build_fast_detector() -> keras.Model:
    """Build the first-stage detector, for near faces only. It takes a third of the full detector's time."""

    def apply_relu_conv(x: Tensor, name: str, filters: int, stride: int = 1) -> Tensor:
        return apply_conv_bn(layers.Activation("relu")(x), (name, f"{name}.bn"), filters, 3, stride)

    images = keras.Input((None, None, 3), name="images")
    x = apply_conv_bn(ImageStandardisation()(images), ("stem", "stem.bn"), 16, 5, 4)
    feature_maps = []
    for level, filters in enumerate((32, 48, 80)):
        x = apply_relu_conv(x, f"down{level}", filters, stride=2)
        x = layers.Add()([x, apply_relu_conv(x, f"across{level}", filters)])
        feature_maps.append(x)
    x = layers.Add()([feature_maps[1], layers.UpSampling2D()(apply_relu_conv(x, "lateral", 48))])
    return _add_detection_head(images, apply_relu_conv(x, "neck", 64), 16)


def _add_detection_head(images: Tensor, features: Tensor, stride: int) -> keras.Model:
    initializer = keras.initializers.RandomNormal(stddev=0.01)
    head = layers.Conv2D(DETECTOR_OUTPUTS, 1, kernel_initializer=initializer, dtype="float32", name="cells")
    model = keras.Model(images, head(layers.Activation("relu")(features)))
    head.bias.assign([-4.0, 0, 0, log(32 / stride), log(40 / stride)] + [0.0] * 10)  # the prior: rare, 32 x 40 pixels
    return model


def build_classifier(side: int = 96) -> keras.Model:
    """Build the small face classifier, a MobileNetV4-small with an input of `side` pixels."""
    images = keras.Input((side, side, 3), name="images")
    features = apply_mobilenet_v4(ImageStandardisation()(images))
    x = layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(features))
    return keras.Model(images, layers.Dense(len(FACE_CLASS_NAMES), dtype="float32", name=LOGITS_LAYER_NAME)(x))


def build_expert(
    class_count: int = len(FACE_CLASS_NAMES), side: int = 98, width: int = 384, depth: int = 12
) -> keras.Model:
    """Build the large face classifier, a DINOv2. The default `width` and `depth` are those of DINOv2-small."""
    images = keras.Input((side, side, 3), name="images")
    x = TokenPooling()(apply_dinov2(ImageStandardisation()(images), width, depth))
    head = layers.Dense(class_count, kernel_initializer="zeros", dtype="float32", name=LOGITS_LAYER_NAME)
    model = keras.Model(images, head(x))
    # Freezing the first third of the blocks saves a fifth of the training time.
    frozen_prefixes = ("embeddings", *(f"encoder.layer.{index}." for index in range(depth // 3)))
    for layer in model.layers:
        layer.trainable = not layer.name.startswith(frozen_prefixes)
    return model


def build_verifier() -> keras.Model:
    """Build the second stage of TwoStageDetector, which outputs a score's logit and four box offsets."""
    images = keras.Input((64, 64, 3), name="images")
    _, stride_16_features, _ = apply_mobilenet_v3(ImageStandardisation()(images))
    x = layers.Flatten()(stride_16_features)  # unlike pooling, this preserves positions
    return keras.Model(images, layers.Dense(5, kernel_initializer="zeros", name="answers")(x))


def build_masknet() -> keras.Model:
    """Build MaskNet (Canário et al. 2022, section 3.4), which outputs the logits of two sigmoids: mask and none."""
    images = keras.Input((128, 128, 3), name="images")
    x = layers.Conv2D(32, 3, activation="relu", name="block0")(layers.Rescaling(1 / 255)(images))
    for block_index in range(1, 5):
        x = layers.Conv2D(64, 3, activation="relu", name=f"block{block_index}")(layers.MaxPooling2D(2)(x))
    x = layers.Dense(64, activation="relu", name="hidden")(layers.Flatten()(x))
    return keras.Model(images, layers.Dense(len(BINARY_CLASS_NAMES), name=LOGITS_LAYER_NAME)(layers.Dropout(0.5)(x)))
