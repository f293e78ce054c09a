"""Pretrained backbones, written in Keras.

Layers have the names of their weights on the model hub, so that one loader works for all of them.
"""

import os
from collections.abc import Iterator
from typing import Any

import cv2
import keras
import numpy as np
from keras import layers

from inference.training.networks.layers import DotProductAttention, LayerScale, Tensor, TokenEmbedding

MOBILENET = "timm/mobilenetv3_small_100.lamb_in1k"
MOBILENET_V4 = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
DINO, DINO_LARGE = "facebook/dinov2-small", "facebook/dinov2-large"

# MobileNetV3-small (Howard et al. 2019, table 2). A block is its kernel, stride, expanded
# channels, output channels and squeezed channels (0: no squeeze-and-excite).
MOBILENET_STAGES = (
    ((3, 2, 16, 16, 8),),
    ((3, 2, 72, 24, 0), (3, 1, 88, 24, 0)),
    ((5, 2, 96, 40, 24), (5, 1, 240, 40, 64), (5, 1, 240, 40, 64)),
    ((5, 1, 120, 48, 32), (5, 1, 144, 48, 40)),
    ((5, 2, 288, 96, 72), (5, 1, 576, 96, 144), (5, 1, 576, 96, 144)),
)
# The last two stages of MobileNetV4-conv-small (Qin et al. 2024, table 11). A block is its two
# depthwise kernels (0: none), stride, expanded channels and output channels.
MOBILENET_V4_STAGES = {
    2: ((5, 5, 2, 192, 96), *[(0, 3, 1, 192, 96)] * 4, (3, 0, 1, 384, 96)),
    3: ((3, 3, 2, 576, 128), (5, 5, 1, 512, 128), (0, 5, 1, 512, 128), (0, 5, 1, 384, 128), *[(0, 3, 1, 512, 128)] * 2),
}
DINO_PATCH_SIZE, DINO_HEAD_WIDTH = 14, 64  # pixels; channels for each attention head


def apply_conv_bn(
    x: Tensor, names: tuple[str, str], filters: int | None, kernel_size: int = 1, stride: int = 1
) -> Tensor:
    """Apply a convolution with PyTorch's padding, and batch normalisation. It is depthwise if `filters` is None."""
    if stride > 1:
        x = layers.ZeroPadding2D(kernel_size // 2)(x)
    options = {"name": names[0], "strides": stride, "padding": "valid" if stride > 1 else "same", "use_bias": False}
    if filters is None:
        x = layers.DepthwiseConv2D(kernel_size, **options)(x)
    else:
        x = layers.Conv2D(filters, kernel_size, **options)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=names[1])(x)


def _apply_inverted_residual(x: Tensor, name: str, block: tuple[int, ...], activation: str) -> Tensor:
    kernel_size, stride, expanded_channels, output_channels, squeezed_channels = block
    norm_names = (f"{name}.bn{index}" for index in (1, 2, 3))
    has_expansion = expanded_channels != x.shape[-1]
    y = x
    if has_expansion:
        y = apply_conv_bn(y, (f"{name}.conv_pw", next(norm_names)), expanded_channels)
        y = layers.Activation(activation)(y)
    y = apply_conv_bn(y, (f"{name}.conv_dw", next(norm_names)), None, kernel_size, stride)
    y = layers.Activation(activation)(y)
    if squeezed_channels:
        gate = layers.GlobalAveragePooling2D(keepdims=True)(y)
        gate = layers.Conv2D(squeezed_channels, 1, activation="relu", name=f"{name}.se.conv_reduce")(gate)
        gate = layers.Conv2D(expanded_channels, 1, activation="hard_sigmoid", name=f"{name}.se.conv_expand")(gate)
        y = layers.Multiply()([y, gate])
    projection_name = f"{name}.conv_pwl" if has_expansion else f"{name}.conv_pw"
    y = apply_conv_bn(y, (projection_name, next(norm_names)), output_channels)
    return layers.Add()([x, y]) if stride == 1 and output_channels == x.shape[-1] else y


def apply_mobilenet_v3(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return MobileNetV3-small's feature maps at strides 8, 16 and 32."""
    x = layers.Activation("hard_silu")(apply_conv_bn(x, ("conv_stem", "bn1"), 16, 3, 2))
    feature_maps = []
    for stage_index, blocks in enumerate(MOBILENET_STAGES):
        activation = "relu" if stage_index < 2 else "hard_silu"
        for block_index, block in enumerate(blocks):
            x = _apply_inverted_residual(x, f"blocks.{stage_index}.{block_index}", block, activation)
        feature_maps.append(x)
    return feature_maps[1], feature_maps[3], feature_maps[4]


def _apply_universal_bottleneck(x: Tensor, name: str, block: tuple[int, ...]) -> Tensor:
    start_kernel_size, middle_kernel_size, stride, expanded_channels, output_channels = block

    def apply_conv(y: Tensor, suffix: str, *arguments: Any) -> Tensor:
        return apply_conv_bn(y, (f"{name}.{suffix}.conv", f"{name}.{suffix}.bn"), *arguments)

    y = apply_conv(x, "dw_start", None, start_kernel_size) if start_kernel_size else x
    y = layers.Activation("relu")(apply_conv(y, "pw_exp", expanded_channels))
    if middle_kernel_size:
        y = layers.Activation("relu")(apply_conv(y, "dw_mid", None, middle_kernel_size, stride))
    y = apply_conv(y, "pw_proj", output_channels)
    return layers.Add()([x, y]) if stride == 1 else y


def apply_mobilenet_v4(x: Tensor) -> Tensor:
    """Return MobileNetV4-conv-small's last feature map, at stride 32."""

    def apply_conv_relu(y: Tensor, block_name: str, *arguments: int) -> Tensor:
        y = apply_conv_bn(y, (f"blocks.{block_name}.conv", f"blocks.{block_name}.bn1"), *arguments)
        return layers.Activation("relu")(y)

    x = layers.Activation("relu")(apply_conv_bn(x, ("conv_stem", "bn1"), 32, 3, 2))
    for stage_index, (expanded_channels, output_channels) in enumerate(((32, 32), (96, 64))):
        x = apply_conv_relu(x, f"{stage_index}.0", expanded_channels, 3, 2)
        x = apply_conv_relu(x, f"{stage_index}.1", output_channels)
    for stage_index, blocks in MOBILENET_V4_STAGES.items():
        for block_index, block in enumerate(blocks):
            x = _apply_universal_bottleneck(x, f"blocks.{stage_index}.{block_index}", block)
    return apply_conv_relu(x, "4.0", 960)


def _apply_transformer_block(x: Tensor, name: str) -> Tensor:
    width = x.shape[-1]
    y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}.norm1")(x)
    projections = [
        layers.Dense(width, name=f"{name}.attention.attention.{role}")(y) for role in ("query", "key", "value")
    ]
    y = DotProductAttention(width // DINO_HEAD_WIDTH)(projections)
    y = layers.Dense(width, name=f"{name}.attention.output.dense")(y)
    x = layers.Add()([x, LayerScale(name=f"{name}.layer_scale1")(y)])
    y = layers.LayerNormalization(epsilon=1e-6, name=f"{name}.norm2")(x)
    y = layers.Dense(4 * width, activation="gelu", name=f"{name}.mlp.fc1")(y)
    y = layers.Dense(width, name=f"{name}.mlp.fc2")(y)
    return layers.Add()([x, LayerScale(name=f"{name}.layer_scale2")(y)])


def apply_dinov2(x: Tensor, width: int, depth: int) -> Tensor:
    """Return DINOv2's output tokens (Oquab et al. 2023): the class token, then one for each patch."""
    x = layers.Conv2D(width, DINO_PATCH_SIZE, DINO_PATCH_SIZE, name="embeddings.patch_embeddings.projection")(x)
    x = TokenEmbedding(name="embeddings")(x)
    for block_index in range(depth):
        x = _apply_transformer_block(x, f"encoder.layer.{block_index}")
    return layers.LayerNormalization(epsilon=1e-6, name="layernorm")(x)


def _resample_position_embeddings(embeddings: np.ndarray, patch_count: int) -> np.ndarray:
    """Resample pretrained position `embeddings` to a square grid of `patch_count` patches."""
    old_side, new_side = round((embeddings.shape[1] - 1) ** 0.5), round(patch_count**0.5)
    grids = embeddings[0, 1:].T.reshape(-1, old_side, old_side)
    resized = np.stack([cv2.resize(grid, (new_side, new_side), interpolation=cv2.INTER_CUBIC) for grid in grids])
    return np.concatenate([embeddings[:, :1], resized.reshape(-1, patch_count).T[None]], axis=1)


def _convert_to_keras_weights(layer: layers.Layer, tensors: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the PyTorch `tensors` of `layer` in Keras's order and layout."""
    if isinstance(layer, TokenEmbedding):
        yield tensors["cls_token"]
        yield _resample_position_embeddings(tensors["position_embeddings"], layer.position_embeddings.shape[1] - 1)
        return
    for key in ("weight", "lambda1", "bias", "running_mean", "running_var"):
        if (array := tensors.get(key)) is None:
            continue
        if array.ndim < 4:
            yield array.T
        elif isinstance(layer, layers.DepthwiseConv2D):
            yield array.transpose(2, 3, 0, 1)
        else:  # the first convolution was trained on RGB, and the input is BGR
            yield (array[:, ::-1] if array.shape[1] == 3 else array).transpose(2, 3, 1, 0)


def load_pretrained(model: keras.Model, repository: str) -> None:
    """Load the weights of each layer of `model` that has the same name in the model hub's `repository`."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    tensors_by_layer: dict[str, dict[str, np.ndarray]] = {}
    for name, array in load_file(hf_hub_download(repository, "model.safetensors")).items():
        layer_name, _, key = name.rpartition(".")
        tensors_by_layer.setdefault(layer_name, {})[key] = array
    for layer in model.layers:
        if layer.name in tensors_by_layer:
            layer.set_weights(list(_convert_to_keras_weights(layer, tensors_by_layer[layer.name])))
