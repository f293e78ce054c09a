import io

import pandas as pd
import pytest

from tests.fixtures import factories


def test_delivery_is_scored_against_its_truth_and_compared_with_other_models(maskmap, photo_directory, tmp_path):
    captures = factories.build_captures(["mask", "mask", "none", "none"])
    delivery = factories.write_delivery(tmp_path / "delivery", captures, photo_directory)
    truth = pd.DataFrame({"event": captures["event"], "label": ["mask", "none", "none", "none"]})
    truth[::-1].to_csv(delivery / "truth.csv", index=False)
    output = maskmap("evaluate", delivery, "--against", "bundled", "--out", tmp_path / "report.html")
    scores = pd.read_csv(io.StringIO(output)).iloc[0]
    assert scores[["accuracy", "reference_accuracy", "difference"]].tolist() == pytest.approx([0.75, 0.75, 0])
    assert "cannot tell them apart" in (tmp_path / "report.html").read_text()
