"""`nonmax plot`."""

from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nonmax._core.errors import InputError
from nonmax.cli import _options as options
from nonmax.cli._pictures import check_output, write_picture
from nonmax.cli._terminal import progress, say

if TYPE_CHECKING:
    from nonmax.tables._predictions import Predictions

PHOTO_SUFFIXES = ".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"

Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="PATH", help="Where to write.  [default: nonmax-plot.png or .gif]"),
]
Image = Annotated[
    str | None, Option(metavar="NAME", help="Which image's boxes to draw.  [default: the first]")
]
Photo = Annotated[
    Path | None, Option(metavar="PATH", help="The photo, or a folder to find it in.  [default: beside INPUT]")
]
Animate = Annotated[bool, Option("--animate", help="Show the algorithm step by step.")]
Names = Annotated[str | None, Option(metavar="A,B,C", help="What to call the classes 0, 1, 2, ...")]
Size = Annotated[int, Option(metavar="PIXELS", help="The longer side of each panel.")]


def plot(
    path: options.Input,
    output: Output = None,
    image: Image = None,
    photo: Photo = None,
    animate: Animate = False,
    names: Names = None,
    size: Size = 720,
    iou: options.Iou = None,
    score: options.Score = None,
    class_agnostic: options.ClassAgnostic = False,
    max_detections: options.MaxDetections = None,
    metric: options.Metric = None,
    format: options.Format = None,
    box_format: options.BoxFormat = None,
    box_columns: options.BoxColumns = None,
    score_column: options.ScoreColumn = None,
    class_column: options.ClassColumn = None,
    group_columns: options.GroupColumns = None,
    one_image: options.OneImage = False,
) -> None:
    """Draw one image's boxes before and after NMS, on its photo or a blank grid."""
    import nonmax.plot
    from nonmax.tables._methods import Settings

    output = output or Path("nonmax-plot.gif" if animate else "nonmax-plot.png")
    hints = options.hints(box_format, box_columns, score_column, class_column, group_columns, one_image)
    is_folder = photo is None or photo.is_dir()
    chosen = _one_image(options.read(path, hints, format).predictions, image, None if is_folder else photo)
    if is_folder:
        photo = _photo_in(photo or path.parent, _image_names(chosen), required=photo is not None)
    check_output(output, path, photo)
    say(f"drawing {' '.join(_image_names(chosen)) or 'all boxes'} on {photo or 'a blank grid (see --photo)'}")
    settings = Settings("nms", iou, score, max_detections, metric).arguments(chosen)
    settings.pop("groups", None)
    if chosen.class_labels is not None:
        settings["classes"] = chosen.class_labels.cast(str).to_numpy()
    called = {str(number): name for number, name in enumerate(names.split(",") if names else [])}
    draw = nonmax.plot.animate if animate else nonmax.plot.before_after
    with progress() as step, chosen.placing_errors():
        step(f"drawing {len(chosen):,} boxes")
        picture = draw(
            chosen.boxes,
            chosen.scores,
            image=photo,
            names=called,
            class_agnostic=class_agnostic,
            size=size,
            **settings,
        )
    write_picture(picture, output)


def _one_image(predictions: "Predictions", image: str | None, photo: Path | None) -> "Predictions":
    """The image that is named, else the one that the photo is of, else the first."""
    import numpy as np

    groups = predictions.groups
    if image is not None:
        rows = np.flatnonzero(predictions.in_image(image))
    elif groups is None or not len(groups) or (groups == groups[0]).all():
        return predictions
    else:
        rows = np.sort(np.unique(groups, return_index=True)[1])
        if photo is not None:
            rows = np.array([row for row in rows if _is_of(photo, _image_names(predictions, int(row)))])
            if len(rows) != 1:
                raise InputError(f"cannot tell which image {photo} is: name it with --image")
    assert groups is not None
    if (count := len(np.unique(groups[rows]))) > 1:
        say(f"taking the first of {count:,} images: choose another with --image")
    return predictions.take(np.flatnonzero(groups == groups[rows[0]]))


def _image_names(predictions: "Predictions", row: int = 0) -> list[str]:
    return [str(labels[row]) for labels in predictions.group_labels if len(labels)]


def _is_of(photo: Path, names: list[str]) -> bool:
    """Whether one of an image's names is the photo's, but for folder, suffix or leading zeros."""
    paths = map(PureWindowsPath, names)  # splits at / and \
    return any(photo.stem.lstrip("0") in (path.name.lstrip("0"), path.stem.lstrip("0")) for path in paths)


def _photo_in(folder: Path, names: list[str], required: bool) -> Path | None:
    found = [
        folder / name for name in names if name.lower().endswith(PHOTO_SUFFIXES) and (folder / name).is_file()
    ]
    found = found or [
        file for file in folder.iterdir() if file.suffix.lower() in PHOTO_SUFFIXES and _is_of(file, names)
    ]
    if required and len(found) != 1:
        raise InputError(
            f"{folder} has {len(found)} photos of {' '.join(names) or 'the image'}: give --photo a file"
        )
    return found[0] if len(found) == 1 else None
