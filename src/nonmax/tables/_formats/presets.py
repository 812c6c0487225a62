"""The named formats of text without a header. Each is a list of column names, and a test of the values."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from nonmax.tables._formats.fields import Fields, Preset

CORNERS = ",".join(f"{axis}{corner}" for corner in "1234" for axis in "xy")
MOST = 0.9  # detectors that do not clip let a few boxes stray


def _whole(values: np.ndarray, lowest: float = 0, highest: float = np.inf) -> np.ndarray:
    return (values == np.floor(values)) & (values >= lowest) & (values <= highest)


def _fraction(values: np.ndarray, margin: float = 0) -> np.ndarray:
    return (values >= -margin) & (values <= 1 + margin)


def _or_absent(fields: Fields, name: str, fits: Callable[[np.ndarray], np.ndarray]) -> Any:
    return name not in fields.preset.names or fits(fields[name]) | ~fields.has(name)


def _are_corners(box: np.ndarray) -> bool:
    """Whether what should be sizes lies just beyond the position in every line, wherever that is."""
    sizes = box[2:] - box[:2]
    return len(box[0]) > 2 and bool((sizes > 0).all()) and np.ptp(box[0]) > np.median(sizes[0]) / 4


def _yolo_line(fields: Fields) -> np.ndarray:
    track = _or_absent(fields, "track", _whole)
    return _whole(fields["class"]) & _or_absent(fields, "confidence", _fraction) & track


def _leaves_the_image(box: np.ndarray) -> Any:
    return (np.abs(box[:2] - 0.5) + box[2:] / 2 > 0.52).any(axis=0)


def _yolo_box(fields: Fields) -> np.ndarray:
    box = fields.all_of("cx cy w h")
    fits = _yolo_line(fields) & _fraction(box, 0.5).all(axis=0)
    return fits & ((_leaves_the_image(box) & fits).mean() <= 1 - MOST) & (not _are_corners(box))


def _score_is_last(fields: Fields, files: list[str]) -> bool:
    """Evaluation tools take `class score cx cy w h`. Where that fits too, the scores are the sorted field."""
    if len(fields.sizes) < 2 or _leaves_the_image(fields.all_of("cy w h confidence")).any():
        return True
    second, last = np.diff(fields.all_of("cx confidence"))
    return bool(((last < 0).all() or (last > 0).all()) and not (second < 0).all())


def _yolo_oriented(fields: Fields) -> np.ndarray:
    """A rectangle in pixels is a parallelogram in fractions of the image."""
    corners = fields.all_of(CORNERS.replace(",", " "))
    first, second, third, fourth = corners.reshape(4, 2, -1)
    skewed = (np.abs(first + third - second - fourth) > 2e-3).any(axis=0)
    return _yolo_line(fields) & _fraction(corners, 0.5).all(axis=0) & (skewed.mean() <= 1 - MOST)


def _yolo_outline(fields: Fields) -> np.ndarray:
    """Lines of one length may also be poses, which as outlines zigzag."""

    def winding(numbers: np.ndarray) -> float:
        points = numbers.reshape(-1, 2)
        length = np.abs(points - np.roll(points, 1, axis=0)).sum()
        return length / max(2 * np.ptp(points, axis=0).sum(), 1e-9)

    if not (_fraction(fields.many[0], 0.02).all() and _yolo_line(fields).any()):
        return np.zeros(len(fields.sizes), bool)
    inside = np.array([_fraction(numbers, 0.02).all() for numbers in fields.many])
    could_be_poses = np.ptp(fields.sizes) == 0 and fields.have_the_size.all()
    return (
        _yolo_line(fields) & inside & (not could_be_poses or np.median(list(map(winding, fields.many))) < 2.2)
    )


def _yolo_pose(fields: Fields) -> Any:
    """Keypoints lie about their box. In an outline, cx, cy and w, h would be neighbouring vertices."""
    if np.ptp(fields.sizes) or not fields.spanned[0] or not _yolo_box(fields).any():
        return False
    box, numbers = fields.all_of("cx cy w h").T[:, None], np.array(fields.many)
    if numbers.shape[1] > 8 and np.median(np.abs(box[..., :2] - box[..., 2:]).max(axis=2)) < 0.02:
        return False
    for width in (3, 2):
        if numbers.shape[1] % width == 0:
            points = numbers.reshape(len(box), -1, width)[..., :2]
            near = (np.abs(points - box[..., :2]) <= 0.75 * box[..., 2:]) | (points == 0)
            if near.all(axis=2).mean() >= 0.7:
                return _yolo_box(fields)
    return False


def _sized(fields: Fields) -> np.ndarray:
    box = fields.all_of("left top width height")
    return np.isfinite(box).all(axis=0) & (box[2:] >= 0).all(axis=0) & (not _are_corners(box))


def _mot_line(fields: Fields) -> np.ndarray:
    return _whole(fields["frame"]) & _whole(fields["id"], -1) & _sized(fields)


def _mot(fields: Fields) -> np.ndarray:
    """Detections have the id -1, tracks a tail of -1. A tail that is a place in the world is not whole."""
    tail, given = fields.all_of("x y z"), np.array([fields.has(name) for name in "xyz"])
    is_plain = ((tail == -1) | ~given).all(axis=0)
    in_the_world = (tail[:2] % 1 > 0).any(axis=1).all() and given.all()
    return _mot_line(fields) & np.isfinite(fields["confidence"]) & (is_plain | in_the_world)


def _mot_is_proven(fields: Fields, files: list[str]) -> bool:
    return bool((fields["id"] == -1).all() or (fields["z"] == -1).all())


def _mot_labels(fields: Fields) -> np.ndarray:
    if "class" in fields.preset.names:
        tail = _whole(fields["class"], -1) & (_fraction(fields["visibility"]) | (fields["visibility"] == -1))
    else:
        tail = np.isfinite(fields.all_of("x y z")).all(axis=0)
    return _mot_line(fields) & (fields["id"] >= 0) & _whole(fields["considered"], 0, 1) & tail


def _mot_with_classes(fields: Fields) -> np.ndarray:
    """After the class comes -1, or in detections any filler."""
    tail = (fields["y"] == -1) & _or_absent(fields, "z", lambda z: z == -1)
    fillers = np.nan_to_num(fields.all_of("y z"))
    tail |= (fields["id"] == -1) & (fillers == fillers[:, :1]).all(axis=0)
    return _mot_line(fields) & _fraction(fields["confidence"]) & _whole(fields["class"]) & tail


def _visdrone(fields: Fields) -> np.ndarray:
    flags = fields.all_of("truncation occlusion")
    if fields.preset.scored:
        has_zeros = "frame" not in fields.preset.names and (fields["score"] % 1 > 0).any()  # as labels have
        fits = _fraction(fields["score"]) & ((flags == -1) | (flags == 0) & has_zeros).all(axis=0)
    else:
        fits = _whole(fields["considered"], 0, 1) & _whole(flags, 0, 2).all(axis=0)
    line = _mot_line if "frame" in fields.preset.names else _sized
    return fits & line(fields) & _whole(fields["class"], 0, 11)


def _voc(fields: Fields) -> np.ndarray:
    box = fields.all_of("xmin ymin xmax ymax")
    return (box[2:] >= box[:2]).all(axis=0) & _is_score(fields["score"]) & (box > 2).any()


def _dota(fields: Fields) -> np.ndarray:
    corners = fields.all_of(CORNERS.replace(",", " "))
    if "image" in fields.preset.names:
        rest = _is_score(fields["score"])
    elif fields.preset.scored:
        rest = np.isnan(fields["class"]) & _fraction(fields["score"]) & (fields["score"] % 1 > 0).any()
    else:
        rest = np.isnan(fields["class"]) & _or_absent(fields, "difficult", _whole)
    is_no_yolo = (corners > 2).any() or np.isnan(fields.all_of(fields.preset.names[0])).all()
    return rest & np.isfinite(corners).all(axis=0) & is_no_yolo


def _is_score(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (values != -1) & (not _whole(values[values > 1]).any())


def _named_images(prefix: str, first_field: str) -> Callable[[Fields, list[str]], bool]:
    """The files' names say it, or each line starts with what can only be an image's name."""

    def proof(fields: Fields, files: list[str]) -> bool:
        named = all(re.match(prefix, name, re.IGNORECASE) for name in files)
        return named or bool(fields.text(0).str.contains(first_field).all())

    return proof


def _kitti(fields: Fields) -> np.ndarray:
    box = fields.all_of("left top right bottom")
    angles = np.abs(fields.all_of("alpha rotation_y"))
    return np.isnan(fields["class"]) & (box[2:] >= box[:2]).all(axis=0) & (angles <= 10).all(axis=0)


_BOX, _TRACKS = "class,cx,cy,w,h", "frame,id,left,top,width,height"
_KITTI = "class,truncated,occluded,alpha,left,top,right,bottom,size_h,size_w,size_l,at_x,at_y,at_z,rotation_y"
_NUMBERED = r"^0\d|[A-Za-z_].*\d|\.[A-Za-z]+$"  # as an image's name is, and a class's is not
_IMAGE_NAME = r"^0\d|\D.*\d{3}|\d{3}.*\D|\.[A-Za-z]+$"

# Of one format's presets, the first that fits is taken. Those without a score are labels.
PRESETS = [
    Preset("yolo", f"{_BOX},confidence,[track]", _yolo_box, _score_is_last, unmistakable=True),
    Preset("yolo", f"class,{CORNERS},confidence,[track]", _yolo_oriented, unmistakable=True),
    Preset("yolo", f"{_BOX},[track]", _yolo_box, unmistakable=True),
    Preset("yolo", f"class,{CORNERS},[track]", _yolo_oriented, unmistakable=True),
    Preset("yolo-seg", "class,polygon,confidence,[track]", _yolo_outline),
    Preset("yolo-seg", "class,polygon,[track]", _yolo_outline),
    Preset("yolo-pose", f"{_BOX},...,confidence", _yolo_pose),
    Preset("yolo-pose", f"{_BOX},...,confidence,track", _yolo_pose),
    Preset("yolo-pose", f"{_BOX},...", _yolo_pose),
    Preset("yolo-pose", f"{_BOX},...,track", _yolo_pose),
    Preset("visdrone", "left,top,width,height,score,class,truncation,occlusion", _visdrone),
    Preset("visdrone", f"{_TRACKS},score,class,truncation,occlusion", _visdrone, unmistakable=True),
    Preset("visdrone", "left,top,width,height,considered,class,truncation,occlusion", _visdrone),
    Preset("visdrone", f"{_TRACKS},considered,class,truncation,occlusion", _visdrone, unmistakable=True),
    Preset("mot", f"{_TRACKS},considered,class,visibility", _mot_labels),
    Preset("mot", f"{_TRACKS},considered,x,y,z", _mot_labels),
    Preset("mot", f"{_TRACKS},confidence,[x],[y],[z]", _mot, _mot_is_proven),
    Preset("mot", f"{_TRACKS},confidence,class,[y],[z]", _mot_with_classes),
    Preset("mot", f"{_TRACKS},confidence,x,y,z,...", _mot, _mot_is_proven),  # and an embedding
    Preset("dota", f"image,score,{CORNERS}", _dota, _named_images("task1_", _NUMBERED), file="class"),
    Preset("dota", f"{CORNERS},class,score", _dota),
    Preset(
        "dota", f"{CORNERS},class,[difficult]", _dota, lambda fields, files: fields.has("difficult").all()
    ),
    Preset(
        "voc",
        "image,score,xmin,ymin,xmax,ymax",
        _voc,
        _named_images(r"comp\d_det|task2_", _IMAGE_NAME),
        file="class",
    ),
    Preset("kitti", f"{_KITTI},score", _kitti),
    Preset("kitti", f"frame,id,{_KITTI},score", _kitti),
    Preset("kitti", _KITTI, _kitti),
    Preset("kitti", f"frame,id,{_KITTI}", _kitti),
]
FORMATS = list(dict.fromkeys(preset.format for preset in PRESETS))
