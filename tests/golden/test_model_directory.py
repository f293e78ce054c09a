"""`maskmap train` writes the released file and tensor names, by which it also reads a user's weights back."""

from tests.golden import scenario


def test_train_writes_released_file_and_tensor_names(maskmap, photo_directory, tmp_path):
    labelled_directory = scenario.write_labelled_photos(tmp_path / "labelled", photo_directory)
    maskmap("train", labelled_directory, "--out", tmp_path / "models", "--network", "classifier", "--samples", 2)
    for file_name, expected in scenario.load_fixture("model-directory").items():
        assert scenario.describe_model_file(tmp_path / "models" / file_name) == expected, file_name
