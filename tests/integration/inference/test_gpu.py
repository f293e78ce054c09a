"""The GPU code path, run on the CPU: half precision, fixed batches, and batched decode_on_gpu and cropping."""

import io
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.paths import BUNDLED_MODEL_DIRECTORY
from inference.classifier import crop_face
from inference.errors import InferenceError
from inference.event_classification import classify_events
from inference.imaging import gpu_preprocessing
from inference.imaging.gpu_preprocessing import GpuImagePreprocessor
from inference.imaging.preprocessing import ImagePreprocessor
from inference.profiles import PROFILES
from inference.runtime.cuda_session import create_gpu_registry
from inference.runtime.model_registry import ModelRegistry
from tests.fixtures import factories

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="nvImageCodec is installed only on Linux")


class FakeDeviceArray(np.ndarray):
    """Fails, as a CuPy array does, when it is an operand together with a host array."""

    def __array_ufunc__(self, ufunc, method, *operands, out=()):
        assert not any(type(item) is np.ndarray for item in (*operands, *out))
        host_operands = [np.asarray(item) if isinstance(item, FakeDeviceArray) else item for item in operands]
        return getattr(ufunc, method)(*host_operands, out=tuple(map(np.asarray, out)) or None).view(FakeDeviceArray)


@pytest.fixture(scope="module")
def gpu_preprocessor():
    preprocessor, names = (
        GpuImagePreprocessor("cpu"),
        ("asarray", "ascontiguousarray", "empty", "rint", "stack", "zeros"),
    )
    preprocessor.xp = SimpleNamespace(
        **{name: lambda *a, f=name: getattr(np, f)(*a).view(FakeDeviceArray) for name in names}
    )
    return preprocessor


def encode_image(photo, image_format="JPEG", mode="RGB", **options):
    Image.fromarray(photo[..., ::-1]).convert(mode).save(file := io.BytesIO(), image_format, **options)
    return file.getvalue()


def decode_on_cpu(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def decode_to_arrays(preprocessor, image_groups):
    photos = list(preprocessor.decode_next_images([iter(images) for images in image_groups]))
    return (
        [photo and np.asarray(photo.stack[photo.index]) for photo in photos]
        if type(preprocessor) is GpuImagePreprocessor
        else photos
    )


@pytest.mark.parametrize("decode_on_gpu", [False, pytest.param(True, marks=requires_linux)])
def test_gpu_path_matches_cpu_verdicts(photo_bytes, decode_on_gpu):
    events = [[photo_bytes[name]] for name in ("mask", "incorrect", "none", "no_face")]
    events += [
        [b"junk", photo_bytes["no_face"], photo_bytes["none"]],
        [encode_image(decode_on_cpu(photo_bytes["mask"]) // 5, "PNG")],
        [b"junk"],
        [],
    ]
    gpu_models = create_gpu_registry(BUNDLED_MODEL_DIRECTORY, decode_on_gpu=decode_on_gpu, device="cpu")
    expected, actual = (
        classify_events(events, models, PROFILES["accurate"]) for models in (ModelRegistry(), gpu_models)
    )
    assert [item[:2] for item in actual] == [item[:2] for item in expected]
    assert [item.confidence for item in actual] == pytest.approx([item.confidence for item in expected], abs=0.05)
    graph = onnx.load_from_string(gpu_models.get_model("expert")._convert_to_float16((2, 98, 98, 3))).graph
    assert {item.data_type for item in graph.initializer if len(item.dims) == 2} == {onnx.TensorProto.FLOAT16}


@requires_linux
def test_batched_decoding_matches_opencv_for_every_file_type(gpu_preprocessor, photo_bytes, monkeypatch):
    monkeypatch.setattr(gpu_preprocessing, "BATCH_BYTES", 3_000_000)
    photo, rotation_exif = decode_on_cpu(photo_bytes["none"]), Image.Exif()
    rotation_exif[0x0112] = 6
    files = [
        *(
            encode_image(cv2.resize(photo, size))
            for size in ((640, 480), (641, 481), (300, 200), (1920, 1080), (480, 640))
        ),
        *(encode_image(photo, mode=mode) for mode in ("L", "CMYK")),
        *(
            encode_image(photo, **options)
            for options in ({"exif": rotation_exif}, {"progressive": True}, {"subsampling": 0})
        ),
        encode_image(photo, "PNG"),
        photo_bytes["mask"] + b"\0\0",
        photo_bytes["mask"][:3000],
        photo_bytes["mask"][:3000] + b"\xff\xd9",
        b"",
    ]
    image_groups = [[data] for data in files] + [
        [],
        [b"junk", photo_bytes["mask"][:3000], photo_bytes["mask"], b"never read"],
    ]
    for gpu_image, cpu_image in zip(
        decode_to_arrays(gpu_preprocessor, image_groups),
        decode_to_arrays(ImagePreprocessor(), image_groups),
        strict=True,
    ):
        assert np.shape(gpu_image) == np.shape(cpu_image)
        assert gpu_image is None or np.abs(gpu_image.astype(int) - cpu_image).mean() < 0.5


@requires_linux
def test_standard_jpegs_share_one_stack_and_are_read_lazily(gpu_preprocessor, photo_bytes):
    image_groups = [iter([photo_bytes[name], b"never read"]) for name in ("mask", "none", "no_face")]
    assert [len(photo.stack) for photo in gpu_preprocessor.decode_next_images(image_groups)] == [3, 3, 3]
    assert [next(images) for images in image_groups] == [b"never read"] * 3


@requires_linux
@given(
    st.lists(st.tuples(*[st.integers(-60, 300)] * 2, *[st.integers(8, 400)] * 2), min_size=1, max_size=5),
    st.sampled_from([(320, 240), (240, 320), (600, 336)]),
    st.sampled_from([(128, 96), (96, 64), (256, 192)]),
)
def test_batched_crop_and_resize_match_opencv_within_one_grey_level(gpu_preprocessor, photo_bytes, boxes, shape, size):
    image_groups = [
        [encode_image(cv2.resize(decode_on_cpu(photo_bytes[name]), shape), "BMP")] for name in ("mask", "no_face")
    ]
    outputs = []
    for item in (gpu_preprocessor, ImagePreprocessor()):
        photos = list(item.decode_next_images([iter(images) for images in image_groups]))
        crops = [crop_face(photos[n % 2], np.array(box), 96, item) for n, box in enumerate(boxes)]
        resized = [item.resize_image(photo, size) for photo in photos]
        outputs.append([np.asarray(image, int) for images in (crops, resized) for image in item.to_host_arrays(images)])
    assert max(np.abs(gpu_image - cpu_image).max() for gpu_image, cpu_image in zip(*outputs, strict=True)) <= 1


@requires_linux
def test_self_test_rejects_decoder_with_swapped_channels(monkeypatch):
    decode_full_size = GpuImagePreprocessor._decode_full_size
    monkeypatch.setattr(
        GpuImagePreprocessor,
        "_decode_full_size",
        lambda *arguments: [image[..., ::-1] for image in decode_full_size(*arguments)],
    )
    with pytest.raises(InferenceError, match=r"pixels differ from the CPU's.*uninstall"):
        create_gpu_registry(BUNDLED_MODEL_DIRECTORY, decode_on_gpu=True, device="cpu")


def test_auto_device_falls_back_to_cpu_and_cuda_fails_without_gpu(maskmap, photo_directory, tmp_path):
    maskmap.environment["CUDA_VISIBLE_DEVICES"] = ""
    delivery = factories.write_delivery(tmp_path / "delivery", factories.build_captures(["mask"]), photo_directory)
    assert ",mask," in maskmap("judge", delivery, "--device", "auto")
    assert "GPU" in maskmap("judge", delivery, "--device", "cuda", expect_failure=True)
