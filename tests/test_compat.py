"""The drop-ins beside the real peers, on thousands of seeded inputs."""

import inspect

import cv2
import numpy as np
import pytest
import scenes
import torch
from torchvision import ops

import nonmax
from nonmax.compat import opencv, torchvision


def alike(ours, theirs):
    assert type(ours) is type(theirs)
    if not isinstance(ours, tuple):
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


def seeded(count):
    for seed in range(count):
        rng = np.random.default_rng(seed)
        yield rng, *scenes.clusters(rng, int(rng.integers(0, 80)))


@pytest.mark.parametrize("name", torchvision.__all__)
def test_torchvision_argument_names(name):
    assert [*inspect.signature(getattr(torchvision, name)).parameters] == [
        *inspect.signature(getattr(ops, name)).parameters
    ]


def test_torchvision_nms():
    for rng, boxes, scores in seeded(2000):
        threshold = float(rng.choice([0, 0.3, 0.5, 0.7, 1, 1.5]))
        if rng.random() < 0.3:
            spoilt = rng.random(len(boxes)) < 0.1
            boxes[spoilt], scores[rng.random(len(boxes)) < 0.05] = boxes[spoilt, ::-1], np.nan
        boxes, scores = torch.tensor(boxes).double() + 200, torch.tensor(scores).double()
        classes = torch.tensor(rng.integers(0, 3, len(boxes)))
        alike(torchvision.nms(boxes, scores, threshold), ops.nms(boxes, scores, threshold))
        alike(
            torchvision.batched_nms(boxes, scores, classes, threshold),
            ops.batched_nms(boxes, scores, classes, threshold),
        )


def test_torchvision_odd_input():
    boxes, scores = (
        torch.tensor([[0.0, 0, 9, 9], [torch.nan, 0, 9, 9], [50, 50, 60, 60]]),
        torch.tensor([1.0, 3, 2]),
    )
    alike(torchvision.nms(boxes, scores, 0.5), ops.nms(boxes, scores, 0.5))
    alike(torchvision.nms(boxes[::2], scores[::2], -1), ops.nms(boxes[::2], scores[::2], -1))
    with pytest.raises(ValueError, match="scores must have shape"):
        torchvision.nms(boxes, scores[:2], 0.5)


@pytest.mark.parametrize("fmt", torchvision.FORMATS)
def test_box_iou(fmt):
    boxes = torch.tensor(scenes.rotated(np.random.default_rng(0), 60)[0]).float()
    boxes = (
        ops.box_convert(boxes, "cxcywhr", fmt)
        if fmt[-1] == "r" or len(fmt) == 8
        else ops.box_convert(boxes[:, :4], "cxcywh", fmt)
    )
    torch.testing.assert_close(
        torchvision.box_iou(boxes, boxes[:9], fmt), ops.box_iou(boxes, boxes[:9], fmt), atol=1e-4, rtol=0
    )


def test_box_iou_batches_dtypes_and_gradients():
    boxes = torch.tensor(scenes.clusters(np.random.default_rng(0), 24)[0])
    for a, b in (
        (boxes.view(2, 3, 4, 4), boxes[:18].view(3, 6, 4)),
        (boxes.long(), boxes.long()),
        (boxes.double(), boxes[:0]),
    ):
        torch.testing.assert_close(torchvision.box_iou(a, b), ops.box_iou(a, b))
    torchvision.box_iou(boxes.requires_grad_(), boxes).sum().backward()
    assert boxes.grad.any()


def test_opencv_hard():
    for rng, boxes, scores in seeded(3000):
        rects = [tuple(box) for box in nonmax.convert(boxes + 200, "xyxy", "xywh").tolist()]
        scores, classes = scores.round(1).tolist(), rng.integers(0, 3, len(boxes)).tolist()
        options = {
            "score_threshold": float(rng.choice([0, 0.3, 0.9])),
            "nms_threshold": float(rng.choice([0, 0.4, 0.6, 0.9, 1.2])),
            "eta": float(rng.choice([1, 1, 0.99, 0.9, 0.5])),
            "top_k": int(rng.choice([0, 0, 5, 30])),
        }
        alike(opencv.NMSBoxes(rects, scores, **options), cv2.dnn.NMSBoxes(rects, scores, **options))
        alike(
            opencv.NMSBoxesBatched(rects, scores, classes, **options),
            cv2.dnn.NMSBoxesBatched(rects, scores, classes, **options),
        )


def test_opencv_rotated():
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        places, scores = rng.uniform((0, 0, -90), (80, 80, 90), (12, 3)).tolist(), rng.random(12, np.float32)
        rects = [
            ((x, y), (40, 20), angle) for x, y, angle in places
        ]  # equal, so that none lies inside another
        rects = [cv2.RotatedRect(*rect) for rect in rects] if seed % 2 else rects
        options = (0.1, 0.6, 0.7) if seed % 3 else (0.1, 0.3)
        alike(
            opencv.NMSBoxesRotated(rects, scores, *options), cv2.dnn.NMSBoxesRotated(rects, scores, *options)
        )


def test_opencv_soft():
    for rng, boxes, scores in seeded(1500):
        rects = nonmax.convert(boxes, "xyxy", "xywh").astype(np.int32)
        options = {"top_k": int(rng.choice([0, 6])), "sigma": 0.4, "method": int(rng.integers(1, 3))}
        ours, theirs = (
            peer.softNMSBoxes(rects, scores, 0.2, 0.3141, **options) for peer in (opencv, cv2.dnn)
        )
        alike(ours[1], theirs[1])
        assert type(ours[0]) is type(theirs[0])
        np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5)


def test_opencv_odd_input():
    for rects, scores in (
        ([(0, 0, 10, 10), (10, 10, -9, -9), (0, 0, 10, 9)], [0.9, 0.8, 0.7]),
        ([(0, 0, 10, 10), (0, 0, 10, 9)], [np.nan, 0.5]),
        (np.float32([[0, 0, 10, 10], [30, 0, 10, 9]]), np.float32([0.6, 0.7])),
    ):
        alike(opencv.NMSBoxes(rects, scores, 0.1, 0.5), cv2.dnn.NMSBoxes(rects, scores, 0.1, 0.5))
    for options in ((-0.1, 0.5), (0.1, -0.5), (0.1, 0.5, 0.0)):
        with pytest.raises(ValueError, match="must be"):
            opencv.NMSBoxes([(0, 0, 1, 1)], [1], *options)


def test_wrong_answers_are_not_copied():
    assert opencv.NMSBoxes([(0, 0, 0, 0), (90, 90, 0, 0)], [0.9, 0.8], 0, 0.5).tolist() == [0, 1]
    assert opencv.NMSBoxesBatched([(-100, -100, 110, 110)] * 2, [0.9, 0.8], [0, 1], 0, 0.5).tolist() == [0, 1]
    assert opencv.NMSBoxesRotated(
        [((0, 0), (100, 100), 0), ((0, 0), (5, 5), 9)], [0.9, 0.8], 0, 0.9
    ).tolist() == [0, 1]
    twins = torch.tensor([[-100.0, -100, 10, 10]] * 2)
    assert torchvision.batched_nms(twins, torch.tensor([2.0, 1]), torch.tensor([0, 1]), 0.5).tolist() == [
        0,
        1,
    ]
    assert torchvision.box_iou(torch.zeros(1, 4), torch.zeros(1, 4)).item() == 0


def test_none_is_opencvs_default():
    given = [(0, 0, 10, 10), (1, 0, 10, 10), (20, 0, 10, 10)], [0.8, 0.9, 0.7], 0.1, 0.5
    alike(opencv.NMSBoxes(*given, None, None), cv2.dnn.NMSBoxes(*given, None, None))
    alike(opencv.softNMSBoxes(*given, None, None, None)[1], cv2.dnn.softNMSBoxes(*given, None, None, None)[1])


def test_batched_nms_takes_fractional_categories_and_any_empty_input():
    boxes, scores = torch.tensor([[0.0, 0, 9, 9]] * 3), torch.tensor([0.7, 0.8, 0.9])
    for given in (
        (boxes, scores, torch.tensor([0, 1.5, 0]), 0.5),
        (boxes, scores, torch.tensor([0, 1, 0]), torch.tensor([0.5])),
        (boxes[:0], torch.empty(0, 1), torch.empty(0, 1), 0.5),
    ):
        alike(torchvision.batched_nms(*given), ops.batched_nms(*given))


def test_batched_nms_on_no_boxes_reads_nothing_else():
    given = torch.empty(0, 4), None, None, None
    alike(torchvision.batched_nms(*given), ops.batched_nms(*given))


MATRICES = ["box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou"]


@pytest.mark.parametrize("name", MATRICES[1:])
def test_the_penalised_matrices(name):
    boxes = torch.tensor(scenes.clusters(np.random.default_rng(0), 48)[0])
    ours, theirs = getattr(torchvision, name), getattr(ops, name)
    for a, b in (boxes, boxes[:20]), (boxes.double().view(2, 24, 4), boxes.double()[:5]), (boxes, boxes[:0]):
        torch.testing.assert_close(ours(a, b), theirs(a, b))
    if name != "generalized_box_iou":
        torch.testing.assert_close(ours(boxes, boxes, eps=50.0), theirs(boxes, boxes, eps=50.0))


@pytest.mark.parametrize(
    ("name", "options"),
    [*((name, {}) for name in MATRICES), ("box_iou", {"fmt": "xywh"}), ("box_iou", {"fmt": "cxcywh"})],
)
def test_gradients_are_torchvisions_even_when_patched_into_it(name, options, monkeypatch):
    boxes = torch.tensor(scenes.clusters(np.random.default_rng(1), 30)[0]).double().requires_grad_()

    def with_gradient():
        matrix = getattr(ops, name)(boxes[:20], boxes[20:], **options)
        return matrix, torch.autograd.grad(matrix.square().sum(), boxes)

    wanted = with_gradient()
    for module in ops, ops.boxes:
        for patched in MATRICES:
            monkeypatch.setattr(module, patched, getattr(torchvision, patched))
    torch.testing.assert_close(with_gradient(), wanted)


def test_opencvs_constants():
    names = [name for name in dir(cv2.dnn) if "SOFTNMS" in name]
    assert len(names) == 4
    assert [getattr(opencv, name) for name in names] == [getattr(cv2.dnn, name) for name in names]


@pytest.mark.parametrize(
    "rects",
    [[[0, 0, 9, 9], [0.5, 0, 9, 9]], [[0.5, 0, 9, 9], (0, 0, 9, 9)], [[2**40, 0, 9, 9], [2**40, 1, 9, 9]]],
)
def test_lists_of_mixed_or_large_numbers(rects):
    assert opencv.NMSBoxes(rects, [0.5, 1], 0, 0.5).tolist() == [1]


@pytest.mark.parametrize(
    "rects", [[[0, 0, 9], [0, 0, 9, 9, 9]], [[0, 0, 9, 9]], [[0, 0, 9, 9], [0, 0, 9, "9"]]]
)
def test_ragged_lists_are_refused(rects):
    with pytest.raises(ValueError, match=r"bboxes|scores"):
        opencv.NMSBoxes(rects, [0.5, 0.6], 0, 0.5)
