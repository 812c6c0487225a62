"""The public call, from a detector's raw output to final detections."""

from collections.abc import Collection, Sequence
from typing import Any

from numpy import ndarray

from nonmax._core.arrays import Array, ArrayLike, like, outside_graphs, stays_in_torch
from nonmax._core.threads import parallel_map
from nonmax._lock import loading
from nonmax.detections import Detections
from nonmax.heads._layouts.head import Misfit
from nonmax.heads._layouts.options import Options
from nonmax.heads._pipeline import Tensors, detect, with_priors
from nonmax.heads._plan import Plan, plan_for
from nonmax.heads._resize import Photos, placements
from nonmax.heads._tensors import flatten_all, split

THREADS_FROM = 1 << 22  # bytes in a batch: less is read sooner than another thread wakes


def postprocess(
    output: Array | Sequence[Array] | Sequence[Sequence[Any]],
    layout: str,
    *,
    score_threshold: float | Sequence[float] | None = 0.25,
    iou_threshold: float | None = None,
    multi_label: bool = False,
    class_agnostic: bool = False,
    max_detections: int | None = None,
    num_classes: int | None = None,
    input_size: int | tuple[int, int] | None = None,
    image_sizes: ArrayLike | None = None,
    resize: str | None = None,
    gain: ArrayLike | float | None = None,
    padding: ArrayLike | None = None,
    only_classes: Collection[int] | None = None,
    class_sets: Sequence[Collection[int]] | None = None,
    quantization: tuple[float, int] | Sequence[tuple[float, int]] | None = None,
    normalized: bool = False,
    anchors: ArrayLike | None = None,
    scale_xy: float | Sequence[float] | None = None,
    keypoint_shape: tuple[int, int] | None = None,
    priors: ArrayLike | None = None,
    variances: tuple[float, float] | None = None,
    background: int | str | None = None,
    activation: str | None = None,
    box_format: str | None = None,
    strides: Sequence[int] | None = None,
    channels_last: bool | None = None,
    mask_format: str = "dense",
) -> list[Detections[Array]]:
    """Turn a detector's raw output into detections: select, decode, suppress, and undo the resize.

    Args:
        output: A tensor with the batch axis first, or the list of them that the model returned.
        layout: "yolov8" (also v9, 11 and 12), "yolov8_seg", "yolov8_pose", "yolov8_obb", "yolov5" (also v7),
            "yolov5_seg", "yolox"; "end2end" (YOLOv10, YOLO26); "detr", "rtdetr"; "yunet", "scrfd"; the raw
            maps "yolov8_raw", "yolov5_raw", "yolov3" (also v4) and "yolov2"; the textbook "grid"; or for
            boxes and scores in two tensors "ssd", "retinanet" and "boxes".
        score_threshold: Drop scores below this. One number, or one for each class.
        iou_threshold: From 0 to 1. Lower removes more. By default 0.45; 0.3 for "yunet"; 0.4 for "scrfd";
            and no NMS for "end2end", "detr" and "rtdetr".
        multi_label: Whether each class that passes is a candidate, and not only an anchor's best.
        class_agnostic: Whether boxes of different classes remove each other.
        max_detections: The most results for each image.
        num_classes: If other channels follow the classes. They come back as `extras`.
        input_size: What the model saw, as (height, width), or one number for a square.
        image_sizes: The (height, width) of each photo, or one for all. Results are then in its pixels.
        resize: How a photo became the input: "letterbox" (centred), "letterbox_top_left" or "stretch". By
            default, as the layout's models were trained.
        gain, padding: For your own `resize`: a point of the photo lay at `point * gain + padding` in the
            input. Each is (x, y), or (B, 2) for a batch; `gain` may also be one number, or (B, 1).
        only_classes: Drop the candidates of all other classes.
        class_sets: Lists of classes whose boxes remove each other, such as car, bus and truck.
        quantization: (scale, zero_point) of an int8 or uint8 output, or one such pair for each tensor.
        normalized: Whether the model's coordinates, or the priors, are fractions of the input.
        anchors: For raw maps, the (width, height) pairs of each: in cells for "yolov2", else in pixels.
        scale_xy: For "yolov3", YOLOv4's setting of that name: one number, or one for each set of anchors.
        keypoint_shape: For "yolov8_pose" and "end2end", (points, 2 or 3). By default (17, 3).
        priors: For "ssd" and "retinanet", (N, 4). See `nonmax.heads.ssd_priors`.
        variances: Of the centre and the size. By default (0.1, 0.2) for "ssd" and (1, 1) for "retinanet".
        background: The class that is no object, or "none". By default 0 for "ssd" and the last for "detr".
        activation: What turns the model's numbers into scores: "sigmoid", "softmax", or "none" if the export
            has applied it. By default, what the layout's usual export needs.
        box_format: Of the "boxes" or the priors: "xyxy" by default, "yxyx", "xywh" or "cxcywh".
        strides: Of a YOLO's levels, if they are unusual, such as (4, 8, 16).
        channels_last: Of maps or prototypes whose shapes would fit both ways.
        mask_format: "dense" for booleans, or "rle" for COCO's compressed run lengths.

    Returns:
        The `Detections` of each image, best first; equal scores rank by anchor, then class. Boxes are
        "xyxy", or "cxcywh_rad" if oriented, and `indices` are anchors.

    Raises:
        InputError: For shapes or numbers that do not fit the layout and options, or a NaN in a candidate.

    Examples:
        >>> output = [[[50, 52, 200], [50, 50, 90], [40, 40, 20], [60, 60, 20], [0.75, 0.5, 0.1]]]
        >>> (found,) = postprocess(output, "yolov8")
        >>> found.boxes, found.scores
        (array([[30., 20., 70., 80.]]), array([0.75]))
    """
    options = (
        score_threshold, iou_threshold, multi_label, class_agnostic, max_detections, num_classes, input_size,
        resize, only_classes, class_sets, quantization, normalized, anchors, scale_xy, keypoint_shape,
        priors is not None or None, variances, background, activation, box_format, strides, channels_last,
        mask_format,
    )  # fmt: skip
    photos = (
        None if image_sizes is None and gain is None and padding is None else (image_sizes, gain, padding)
    )
    return _postprocess(output, layout, options, priors, photos)


@outside_graphs
def _postprocess(
    output: Any, layout: str, options: tuple[Any, ...], priors: ArrayLike | None, photos: Photos | None
) -> list[Detections[Any]]:
    """`options` has the fields of `Options`: a plain tuple is quicker to make."""
    given = (output,) if type(output) is ndarray else split(output, layout)
    if type(given[0]) is not ndarray and stays_in_torch(given[0]):
        from nonmax.heads import _torch

        on_device = _torch.postprocess(given, layout, Options(*options), photos)
        if on_device is not None:
            return on_device
    tensors, forms = flatten_all(given)
    try:
        plan = plan_for(layout, forms, options)
        if priors is not None:
            plan = with_priors(plan, priors)
        if plan.images == 1:
            place = plan.unmoved if photos is None else placements(plan, *photos)[0]
            found = [detect(plan, tensors, 0, place)]
        else:
            found = _detect_all(plan, tensors, photos)
    except Misfit as misfit:
        with loading:
            from nonmax.heads._advice import advised
        raise advised(misfit, given, layout, Options(*options), priors) from None
    return found if type(given[0]) is ndarray else [_like(given[0], detections) for detections in found]


def _detect_all(plan: Plan, tensors: Tensors, photos: Photos | None) -> list[Detections]:
    places = [plan.unmoved] * plan.images if photos is None else placements(plan, *photos)
    if sum(tensor.nbytes for tensor in tensors) < THREADS_FROM:
        return [detect(plan, tensors, image, place) for image, place in enumerate(places)]
    return parallel_map(lambda image: detect(plan, tensors, image, places[image]), range(len(places)))


def _like(given: Any, detections: Detections) -> Detections[Any]:
    fields = vars(detections).values()
    return Detections(*(like(given, field) if type(field) is ndarray else field for field in fields))
