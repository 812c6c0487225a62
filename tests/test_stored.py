"""What users stored with a release still opens: format version 1."""

import pickle
from pathlib import Path

import torch

import nonmax
import nonmax.operators

SCHEMAS = {
    "nms": "(Tensor boxes, Tensor scores, float iou_threshold, Tensor? classes, Tensor? groups, "
    "float? score_threshold, SymInt? max_detections, str box_format, str metric) -> Tensor",
    "padded_nms": "(Tensor boxes, Tensor scores, float iou_threshold, SymInt max_detections, "
    "Tensor? classes, float? score_threshold, str box_format, str metric) -> (Tensor, Tensor)",
    "padded_postprocess": "(Tensor output, str layout, SymInt max_detections, float score_threshold, "
    "float iou_threshold, bool multi_label, bool class_agnostic, SymInt? num_classes) -> Tensor[]",
    "torchvision_nms": "(Tensor boxes, Tensor scores, Tensor? classes, float threshold) -> Tensor",
    "torchvision_box_iou": "(Tensor boxes1, Tensor boxes2, str fmt) -> Tensor",
}


def test_the_operators_keep_their_names_and_schemas():
    for name, schema in SCHEMAS.items():
        assert str(getattr(torch.ops.nonmax, name).default._schema) == f"nonmax::{name}{schema}"


def test_pickled_detections_open_whole():
    found = pickle.loads((Path(__file__).parent / "data" / "detections-v1.pickle").read_bytes())
    assert type(found) is nonmax.Detections and found.masks is None
    assert found.boxes.tolist() == [[0, 0, 12, 10], [50, 50, 60, 60]]
    assert (found.scores.tolist(), found.classes.tolist()) == ([0.9, 0.7], ["a", "b"])
    assert [rows.tolist() for rows in found.members] == [[0, 1], [2]]
