"""A type checker knows that NumPy in gives NumPy out, and a tensor gives a tensor."""

from pathlib import Path

from mypy import api

CALLS = {
    "nonmax.nms({0}, {0})": "{kind}",
    "nonmax.iou({0}, {0})": "{kind}",
    "nonmax.convert({0}, 'xyxy', 'xywh')": "{kind}",
    "nonmax.soft_nms({0}, [1.0], classes=['a'])": "tuple[{kind}, {kind}]",
    "nonmax.padded_nms({0}, {0}, max_detections=1)": "tuple[{kind}, {kind}]",
    "nonmax.point_nms({0}, {0}, 1)": "{kind}",
    "nonmax.join_tiles({0}, {0}, {0})[:1].boxes": "{kind}",
    "nonmax.merge({0}, {0}).boxes": "{kind}",
    "nonmax.explain({0}, {0}).kept": "{kind}",
    "nonmax.postprocess({0}, 'yolov8')[0].scores": "{kind}",
    "nonmax.postprocess([{0}, {0}], 'boxes')[0].scores": "{kind}",
    "nonmax.heads.padded_postprocess({0}, 'yolov8', max_detections=1).counts": "{kind}",
}
KINDS = {
    "np.zeros((1, 4), np.float32)": "np.ndarray",
    "[[0.0, 0, 1, 1]]": "np.ndarray",
    "torch.zeros(1, 4)": "torch.Tensor",
}


def test_results_have_the_kind_of_the_input(tmp_path, monkeypatch):
    lines = ["from typing_extensions import assert_type", "import nonmax, nonmax.heads, numpy as np, torch"]
    for given, kind in KINDS.items():
        lines += [
            f"assert_type({call.format(given)}, {result.format(kind=kind)})" for call, result in CALLS.items()
        ]
    lines.append("nonmax.nms('boxes', None)  # type: ignore[arg-type]")
    (tmp_path / "user.py").write_text("\n".join(lines))
    monkeypatch.chdir(Path(__file__).parent.parent)
    report, _, status = api.run([str(tmp_path / "user.py")])
    assert status == 0, report
