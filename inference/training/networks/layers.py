"""Custom Keras layers. Each has a translation in `inference.training.export.onnx_graph`.

Weights' `name=` strings are stored in model files and read back for fine-tuning, so they must not change.
"""

import keras
from keras import layers, ops

type Tensor = keras.KerasTensor


class ImageStandardisation(layers.Layer):
    """Normalises each image by its own mean and standard deviation, for invariance to exposure."""

    epsilon = 4.0  # prevents amplifying the noise of a nearly uniform image

    def __init__(self) -> None:
        super().__init__(dtype="float32")

    def call(self, images: Tensor) -> Tensor:
        mean, variance = ops.moments(images, axes=[1, 2, 3], keepdims=True)
        return (images - mean) * ops.rsqrt(variance + self.epsilon)


class TokenEmbedding(layers.Layer):
    """Flattens a grid of patches, prepends the class token and adds position embeddings."""

    def build(self, shape: tuple[int, ...]) -> None:
        _, height, width, channel_count = shape
        self.class_token = self.add_weight(shape=(1, 1, channel_count), name="first")
        self.position_embeddings = self.add_weight(shape=(1, height * width + 1, channel_count), name="positions")

    def call(self, grid: Tensor) -> Tensor:
        patches = ops.reshape(grid, (-1, grid.shape[1] * grid.shape[2], grid.shape[3]))
        class_tokens = ops.zeros_like(patches[:, :1]) + self.class_token
        return ops.concatenate([class_tokens, patches], axis=1) + self.position_embeddings


class DotProductAttention(layers.Layer):
    """Multi-head scaled dot-product attention over projected queries, keys and values."""

    permutations = ((0, 2, 1, 3), (0, 2, 3, 1), (0, 2, 1, 3))  # of the three inputs, once split into heads

    def __init__(self, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count

    def call(self, inputs: list[Tensor]) -> Tensor:
        _, token_count, width = inputs[0].shape
        split_shape = (-1, token_count, self.head_count, width // self.head_count)
        query, key, value = (
            ops.transpose(ops.reshape(tensor, split_shape), permutation)
            for tensor, permutation in zip(inputs, self.permutations, strict=True)
        )
        attention_weights = ops.softmax(ops.matmul(query, key) * (self.head_count / width) ** 0.5)
        attended = ops.transpose(ops.matmul(attention_weights, value), self.permutations[0])
        return ops.reshape(attended, (-1, token_count, width))


class LayerScale(layers.Layer):
    """Multiplies each channel by a learned factor (Touvron et al. 2021)."""

    def build(self, shape: tuple[int, ...]) -> None:
        self.factors = self.add_weight(shape=shape[-1:], initializer="ones", name="factors")

    def call(self, x: Tensor) -> Tensor:
        return x * self.factors


class TokenPooling(layers.Layer):
    """Concatenates the class token and the mean of the patch tokens."""

    def call(self, tokens: Tensor) -> Tensor:
        return ops.concatenate([tokens[:, 0], ops.mean(tokens[:, 1:], axis=1)], axis=-1)
