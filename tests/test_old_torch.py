"""The operators on whichever torch is installed. CI also runs this file on the oldest that is supported."""

import pytest
import torch

import nonmax
from nonmax.compat import torchvision as drop_in
from nonmax.heads import padded_postprocess

BOXES, SCORES = torch.tensor([[0.0, 0, 9, 9], [1, 0, 9, 9], [20, 0, 29, 9]]), torch.tensor([0.8, 0.9, 0.7])


def model(boxes, scores):
    head = torch.cat([boxes + 1, scores[:, None]], 1).T[None]
    return (
        nonmax.nms(boxes, scores),
        nonmax.padded_nms(boxes[None], scores[None], max_detections=3)[0][0],
        drop_in.nms(boxes, scores, 0.5),
        drop_in.box_iou(boxes, boxes).diagonal(),
        padded_postprocess(head, "yolov8", max_detections=1).indices[0],
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", ["eager", "compile", "trace"])
def test_every_operator(way):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        call = {
            "eager": lambda: model,
            "compile": lambda: torch.compile(model, fullgraph=True, backend="aot_eager"),
            "trace": lambda: torch.jit.trace(model, (BOXES, SCORES.flip(0))),
        }[way]()
        results = [result.tolist() for result in call(BOXES, SCORES)]
    assert results == [[1, 2], [1, 2, -1], [1, 2], [1, 1, 1], [1]]
