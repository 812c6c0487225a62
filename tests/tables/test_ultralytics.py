"""Everything that Ultralytics writes, written by Ultralytics."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from commands import fails, succeeds

# In a process of its own, since importing it patches other libraries. Of three objects, the second repeats
# the first. The third has the first one's upright box, but another outline or angle.
WRITER = """
import json, sys
from pathlib import Path
import cv2, numpy as np, torch
from ultralytics.engine.results import Results
from ultralytics.models import yolo

boxes = torch.tensor([[100.0, 60, 300, 260], [102, 60, 302, 260], [100, 60, 300, 260]])
scores, classes, tracks = torch.tensor([0.9, 0.8, 0.7]), torch.zeros(3), torch.tensor([1.0, 2, 3])
turned = torch.tensor([[200, 160, 200, 30, 0.78], [202, 160, 200, 30, 0.78], [200, 160, 200, 30, -0.78]])
masks = np.zeros((3, 480, 640), np.uint8)
for mask, (x, y, _, _, angle) in zip(masks, turned.tolist()):
    cv2.ellipse(mask, (int(x), int(y)), (130 - int(x) % 4, 20), np.degrees(angle), 0, 360, 1, -1)
masks = torch.from_numpy(masks)
points = torch.rand(3, 17, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([200, 200, 0.5])
points += torch.tensor([100, 60, 0.5])
validators = {"detect": "Detection", "segment": "Segmentation", "pose": "Pose", "obb": "OBB"}

for task, name in validators.items():
    shapes, folder = turned if task == "obb" else boxes, Path(sys.argv[1], task)
    more = {"segment": {"masks": masks}, "pose": {"keypoints": points}}.get(task, {})
    for prefix, ids in [("", []), ("tracked-", [tracks])]:
        data = {"obb" if task == "obb" else "boxes": torch.column_stack([shapes, *ids, scores, classes])}
        result = Results(np.zeros((480, 640, 3), np.uint8), "a.jpg", {0: "thing"}, **data, **more)
        result.save_txt(folder / f"{prefix}a.txt", save_conf=True)
        result.save_txt(folder / f"{prefix}unscored.txt")
        (folder / f"{prefix}a.json").write_text(result.to_json())
        (folder / f"{prefix}a.csv").write_text(result.to_csv(normalize=bool(ids)))
        result.to_df().write_parquet(folder / f"{prefix}a.parquet")
    validator = object.__new__(getattr(getattr(yolo, task), f"{name}Validator"))
    validator.jdict, validator.class_map = [], [1]
    validator.pred_to_json({"bboxes": shapes, "conf": scores, "cls": classes, **more}, {"im_file": "a.jpg"})
    (folder / "predictions.json").write_text(json.dumps(validator.jdict))
"""
TASKS = pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ultralytics")
    subprocess.run([sys.executable, "-c", WRITER, folder], check=True, capture_output=True)
    return folder


def records(path):
    if path.suffix == ".json":
        return json.loads(path.read_text())
    if path.suffix == ".parquet":
        import polars

        return polars.read_parquet(path).rows()
    return path.read_text().splitlines()[path.suffix == ".csv" :]


@TASKS
@pytest.mark.parametrize(
    "name",
    [
        "predictions.json",
        *(f"{by}a.{kind}" for by in ("", "tracked-") for kind in ("txt", "json", "csv", "parquet")),
    ],
)
def test_each_file_is_read_unasked_by_its_true_shape(written, task, name, tmp_path):
    path, output = written / task / name, Path(tmp_path, name)
    succeeds("run", path, "-o", output)
    given = records(path)
    assert records(output) == (given[::2] if task in ("segment", "obb") else given[:1])


@TASKS
def test_text_without_confidences_is_refused(written, task):
    for name in ("unscored.txt", "tracked-unscored.txt"):
        assert "save_conf=True" in fails("run", written / task / name)


def test_merging_keeps_the_form_of_a_cell(written):
    assert (
        "'x1': 100.0, 'y1': 60.0, 'x2': 302.0"
        in succeeds("run", written / "detect/a.csv", "--method", "merge").out
    )
    merged, _ = json.loads(succeeds("run", written / "segment/a.json", "--method", "merge").out)
    assert (merged["box"]["x1"], merged["box"]["x2"]) == (
        min(merged["segments"]["x"]),
        max(merged["segments"]["x"]),
    )
