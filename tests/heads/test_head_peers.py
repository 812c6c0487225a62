"""The same detections as Ultralytics and torchvision, from the same tensors."""

import os
from unittest.mock import patch

import numpy as np
import pytest
import torch
from naive_heads import as_yolov8, assert_same, corners, detect
from PIL import Image
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList

from nonmax import postprocess
from nonmax.heads import ssd_priors

PHOTOS = [(427, 640), (641, 333), (1080, 1920)]


@pytest.fixture(scope="module")
def ultralytics(tmp_path_factory):
    """Importing it changes NumPy's printing, Pillow, `torch.save` and the environment: put them back."""
    with (
        np.printoptions(),
        patch.dict(os.environ),
        patch.object(Image, "open", Image.open),
        patch.object(torch, "save", torch.save),
    ):
        folder = str(tmp_path_factory.mktemp("ultralytics"))
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=folder)
        import ultralytics.nn.modules.head
        import ultralytics.utils.nms
        import ultralytics.utils.ops
    return ultralytics.utils


def their_rows(ultralytics, output, *thresholds, **options):
    return ultralytics.nms.non_max_suppression(torch.tensor(output), *thresholds, max_time_img=60, **options)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"class_agnostic": True}, {"agnostic": True}),
        ({"only_classes": [0, 56]}, {"classes": [0, 56]}),
        ({"multi_label": True}, {"multi_label": True}),
    ],
)
@pytest.mark.parametrize(("floor", "overlap"), [(0.25, 0.45), (0.001, 0.7)])
def test_yolov8_agrees_with_ultralytics(ultralytics, floor, overlap, ours, theirs):
    output = as_yolov8()
    common = {"score_threshold": floor, "iou_threshold": overlap, "max_detections": 300}
    batch = postprocess(output, "yolov8", input_size=416, image_sizes=PHOTOS, **common, **ours)
    # In float64, since Ultralytics parts classes by adding to coordinates, which rounds in float32.
    wanted = their_rows(ultralytics, np.float64(output), floor, overlap, return_idxs=True, **theirs)
    for found, rows, anchors, photo in zip(batch, *wanted, PHOTOS, strict=True):
        boxes = ultralytics.ops.scale_boxes((416, 416), rows[:, :4], photo)
        assert_same(found, (boxes, rows[:, 4], rows[:, 5], anchors.flatten()), 1e-5)


@pytest.mark.parametrize("shape", [(17, 3), (4, 2)])
def test_keypoints_agree_with_ultralytics(ultralytics, shape):
    points = np.random.default_rng(0).uniform(-20, 440, (3, np.prod(shape), 3549))
    output = np.hstack([as_yolov8(), np.float32(points)])
    batch = postprocess(output, "yolov8_pose", keypoint_shape=shape, input_size=416, image_sizes=PHOTOS)
    for found, rows, photo in zip(batch, their_rows(ultralytics, output, nc=80), PHOTOS, strict=True):
        np.testing.assert_array_equal(found.extras, rows[:, 6:])
        wanted = ultralytics.ops.scale_coords((416, 416), rows[:, 6:].view(-1, *shape), photo)
        np.testing.assert_allclose(found.keypoints, wanted, atol=1e-3)


def test_masks_agree_with_ultralytics(ultralytics):
    rng = np.random.default_rng(1)
    output = np.hstack([as_yolov8(), np.float32(rng.normal(size=(3, 32, 3549)))])
    coarse = torch.tensor(np.float32(rng.normal(size=(3, 32, 13, 13))))
    prototypes = torch.nn.functional.interpolate(coarse, (104, 104), mode="bicubic")
    inputs = postprocess([output, prototypes], "yolov8_seg", input_size=416)
    photos = postprocess([output, prototypes], "yolov8_seg", input_size=416, image_sizes=PHOTOS)
    for image, rows in enumerate(their_rows(ultralytics, output, nc=80)):
        wanted = ultralytics.ops.process_mask(prototypes[image], rows[:, 6:], rows[:, :4], (416, 416), True)
        assert (inputs[image].masks != wanted.numpy()).sum() <= 1e-5 * wanted.sum()
        # For a photo Ultralytics interpolates twice, which moves an edge by a fraction of a pixel.
        boxes = ultralytics.ops.scale_boxes((416, 416), rows[:, :4], PHOTOS[image])
        wanted = ultralytics.ops.process_mask_native(prototypes[image], rows[:, 6:], boxes, PHOTOS[image])
        assert (photos[image].masks != wanted.numpy()).sum() <= 0.005 * wanted.sum()


def their_head(name, *arguments, **options):
    """One of Ultralytics' own heads with seeded weights, and features for it at 96 x 128."""
    from ultralytics.nn.modules import head

    torch.manual_seed(0)
    module = getattr(head, name)(*arguments, ch=(16, 16, 16), **options).eval()
    module.stride = torch.tensor([8.0, 16, 32])
    return module, [30 * torch.randn(2, 16, 96 // s, 128 // s) for s in (8, 16, 32)]


@torch.no_grad()
@pytest.mark.parametrize("reg_max", [16, 1])
def test_yolov8_raw_decodes_as_ultralytics_does(ultralytics, reg_max):
    module, features = their_head("Detect", 7, reg_max=reg_max)
    maps = [branch[at](one) for at, one in enumerate(features) for branch in (module.cv2, module.cv3)]
    batch = postprocess(maps, "yolov8_raw", input_size=(96, 128), score_threshold=0.5, iou_threshold=1)
    for found, planes in zip(batch, module(features)[0].numpy(), strict=True):
        boxes, scores, _, anchors = detect(corners(planes.T), planes[4:].T, 0.5, 1)
        assert len(found) == len(anchors) > 20
        np.testing.assert_allclose(found.scores, scores, atol=1e-6)
        np.testing.assert_allclose(found.boxes[found.indices.argsort()], boxes[anchors.argsort()], atol=1e-3)


@torch.no_grad()
def test_rtdetr_reads_what_ultralytics_gives(ultralytics):
    module, features = their_head("RTDETRDecoder", 7, hd=32, nq=100, ndl=1, d_ffn=32)
    rows, (boxes, logits, *_) = module(features)
    options = {"score_threshold": None, "image_sizes": (300, 500), "max_detections": 100}
    pairs = postprocess([logits[0], boxes[0]], "rtdetr", multi_label=True, **options)
    for found, paired, own in zip(postprocess(rows, "rtdetr", **options), pairs, rows, strict=True):
        wanted = (corners(own.numpy()) * [500, 300, 500, 300]).clip(0, [500, 300] * 2)
        assert_same(found, (wanted, own[:, 4], own[:, 5], range(100)), 1e-5)
        torch.testing.assert_close(paired.scores, found.scores)


def test_retinanets_default_resize_is_torchvisions():
    transform = detection.transform.GeneralizedRCNNTransform(96, 1000, [0.0] * 3, [1.0] * 3)
    box = torch.tensor([[20.0, 30, 200, 150]])
    images, (target,) = transform([torch.zeros(3, 192, 280)], [{"boxes": box}])
    output, sizes = (torch.zeros(1, 1, 4), torch.ones(1, 1, 1)), {"input_size": images.tensors.shape[2:]}
    (found,) = postprocess(output, "retinanet", priors=target["boxes"], image_sizes=(192, 280), **sizes)
    torch.testing.assert_close(found.boxes, box)


def default_boxes(generator, size, grids):
    return generator(
        ImageList(torch.empty(1, 3, *size), [size]), [torch.empty(1, 1, *grid) for grid in grids]
    )[0]


def test_priors_agree_with_torchvision():
    ratios, steps = [[2], [2, 3], [2, 3], [2, 3], [2], [2]], [8, 16, 32, 64, 100, 300]
    generator = DefaultBoxGenerator(ratios, scales=[0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05], steps=steps)
    wanted = default_boxes(generator, (300, 300), [(side, side) for side in (38, 19, 10, 5, 3, 1)])
    np.testing.assert_allclose(ssd_priors(steps=steps), wanted, atol=1e-4)
    grids, options = (
        [(6, 10), (3, 5)],
        {"aspect_ratios": [[], [2, 3]], "scales": [0.2, 0.8, 1.4], "clip": False},
    )
    wanted = default_boxes(DefaultBoxGenerator(**options), (96, 160), grids)
    np.testing.assert_allclose(ssd_priors((96, 160), grids=grids, **options), wanted, atol=1e-4)


def seeded_head(anchors, seed):
    """In float64, where no two scores tie: torchvision leaves the order of ties open."""
    rng = np.random.default_rng(seed)
    return torch.tensor(rng.normal(0, 2, (2, anchors, 4))), torch.tensor(rng.normal(-7, 2, (2, anchors, 21)))


def assert_same_as_torchvision(batch, wanted):
    for found, theirs in zip(batch, wanted, strict=True):
        assert len(found) > 100
        assert torch.equal(found.classes, theirs["labels"])
        torch.testing.assert_close(found.scores, theirs["scores"])
        torch.testing.assert_close(found.boxes, theirs["boxes"])


def tiny_backbone(channels):
    backbone = torch.nn.Identity()
    backbone.out_channels = channels
    return backbone


@pytest.mark.parametrize("floor", [0.01, 0.25])
def test_ssd_agrees_with_torchvision(floor):
    priors, (offsets, logits) = torch.tensor(ssd_priors()).double(), seeded_head(8732, 2)
    logits[..., 0] += 9
    model = detection.ssd.SSD(
        tiny_backbone([1]),
        DefaultBoxGenerator([[2]]),
        (300, 300),
        21,
        score_thresh=floor,
        topk_candidates=8732,
    )
    head = {"bbox_regression": offsets, "cls_logits": logits}
    wanted = model.postprocess_detections(head, [priors] * 2, [(300, 300)] * 2)
    options = {"score_threshold": floor, "multi_label": True, "max_detections": 200}
    assert_same_as_torchvision(
        postprocess((offsets, logits), "ssd", priors=priors, input_size=300, **options), wanted
    )


def test_retinanet_agrees_with_torchvision():
    model, size = detection.RetinaNet(tiny_backbone(1), 21, topk_candidates=10**6), (128, 256)
    priors = default_boxes(model.anchor_generator, size, [(16 >> k, 32 >> k) for k in range(5)]).double()
    offsets, logits = seeded_head(len(priors), 3)
    head = {"bbox_regression": [offsets], "cls_logits": [logits]}
    wanted = model.postprocess_detections(head, [[priors]] * 2, [size] * 2)
    options = {"score_threshold": 0.05, "iou_threshold": 0.5, "multi_label": True, "max_detections": 300}
    batch = postprocess((offsets, logits), "retinanet", priors=priors, input_size=size, **options)
    assert_same_as_torchvision(batch, wanted)
