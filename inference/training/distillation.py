"""Knowledge distillation: a student matches its teacher's outputs on the same augmented images (Beyer et al. 2022)."""

import keras
from keras import layers, ops

from inference.training.networks.architectures import LOGITS_LAYER_NAME
from inference.training.networks.layers import Tensor

TEMPERATURE = 2


def _add_feature_output(model: keras.Model) -> keras.Model:
    return keras.Model(model.input, [model.output, model.get_layer(LOGITS_LAYER_NAME).input])


def mix_images(images: Tensor) -> Tensor:
    """Blend a quarter of `images` with their neighbours in the batch, and give another quarter their lower part.

    This decorrelates the nose and mouth from the rest of the face, which a few thousand photos do not.
    """
    mean, variance = ops.moments(images, axes=[1, 2, 3], keepdims=True)
    deviation = ops.sqrt(variance + 1)
    neighbours = ops.roll((images - mean) / deviation, 1, axis=0) * deviation + mean  # with matched exposure
    ones = ops.ones_like(mean)
    batch_position = 4 * (ops.cumsum(ones, axis=0) - 1) / ops.sum(ones)  # from 0 to 4
    y = ops.reshape(ops.linspace(0.0, 1.0, images.shape[1]), (1, -1, 1, 1))
    seam_y = 0.35 + 0.35 * (batch_position - 1)
    splice_weight = ops.where(batch_position < 2, ops.sigmoid(40 * (y - seam_y)), 0)
    neighbour_weight = ops.where(batch_position < 1, batch_position / 2, splice_weight)
    return images + neighbour_weight * (neighbours - images)


class DistillationModel(keras.Model):
    """Maps images of the teacher's input size to a loss for each, on the logits and on the penultimate features."""

    def __init__(self, teacher: keras.Model, student: keras.Model) -> None:
        super().__init__(dtype="float32")
        teacher.trainable = False
        self.teacher, self.student = _add_feature_output(teacher), _add_feature_output(student)
        self.projection = layers.Dense(self.teacher.output_shape[1][-1], kernel_initializer="zeros", dtype="float32")
        self.projection.build(self.student.output_shape[1])
        self.built = True

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        images = mix_images(ops.cast(images, "float32"))
        teacher_logits, teacher_features = self.teacher(images, training=False)
        student_images = ops.image.resize(images, self.student.input_shape[1:3])
        student_logits, student_features = self.student(student_images, training=training)
        target_features = ops.cast(teacher_features, "float32")
        target_features = target_features - ops.mean(target_features, axis=0)
        target_features = target_features * ops.rsqrt(ops.mean(ops.square(target_features)))
        logit_loss = keras.losses.kl_divergence(
            ops.softmax(teacher_logits / TEMPERATURE), ops.softmax(student_logits / TEMPERATURE)
        )
        feature_loss = ops.mean(ops.square(self.projection(student_features) - target_features), axis=-1)
        return TEMPERATURE**2 * logit_loss + feature_loss


def pass_through_loss(_labels: Tensor, losses: Tensor) -> Tensor:
    """Return the `losses` that DistillationModel computed. The labels are unused."""
    return losses
