"""`nonmax plot`."""

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

import nonmax.plot
from nonmax._core.errors import InputError
from nonmax.cli._job import Job, numbers
from nonmax.cli._options import Plot
from nonmax.cli._pictures import check_output, write_picture
from nonmax.cli._terminal import progress, say
from nonmax.plot._photos import PHOTO_SUFFIXES
from nonmax.tables._predictions import Predictions

NOT_IN_PHOTOS = "interval", "cxcyczlwh_rad", "xyzxyz"


def plot(options: Plot) -> None:
    job, photo, names = Job(options), options.photo, options.names.split(",") if options.names else []
    output = options.output or Path("nonmax-plot.gif" if options.animate else "nonmax-plot.png")
    is_folder = photo is None or photo.is_dir()
    rows = _one_image(job.predictions, options.image, None if is_folder else photo)
    rows = rows if job.predictions.absent is None else rows[~job.predictions.absent[rows]]
    chosen = job.predictions.take(rows)
    if is_folder and (photo or options.extent or chosen.box_format not in NOT_IN_PHOTOS):
        photo = _photo_in(photo or options.inputs[0].parent, _image_names(chosen), required=photo is not None)
    check_output(output, *options.inputs, photo)
    say(f"drawing {' '.join(_image_names(chosen)) or 'all boxes'} on {photo or 'a blank grid (see --photo)'}")
    draw = nonmax.plot.animate if options.animate else nonmax.plot.before_after
    with progress() as step, chosen.placing_errors():
        step(f"drawing {len(chosen):,} boxes")
        picture = draw(
            chosen.boxes,
            chosen.scores,
            image=photo,
            names={f"{number}{point}": name for number, name in enumerate(names) for point in ("", ".0")},
            size=options.size,
            region=numbers(options.region, "--region"),
            extent=numbers(options.extent, "--extent"),
            **_arguments(job, rows, chosen),
        )
    write_picture(picture, output)


def _arguments(job: Job, rows: np.ndarray, chosen: Predictions) -> dict[str, Any]:
    arguments = job.arguments(rows) | {"class_agnostic": job.settings.class_agnostic}
    arguments.pop("groups", None)
    if chosen.class_labels is not None:
        arguments["classes"] = chosen.class_labels.cast(str).to_numpy()
    if chosen.tiles is not None:
        arguments["tiles"] = chosen.tiles_as_taken
    if job.settings.method != "nms":
        unit = job.sources[0].unit
        say(f"a box's number is {f'its {unit}' if len(job.sources) == 1 else f'input:{unit}'}")
        inputs, positions = (column[rows].tolist() for column in job.places())
        numbered = [f"{number + 1}:{position}" for number, position in zip(inputs, positions, strict=True)]
        arguments["row_names"] = positions if len(job.sources) == 1 else numbered
    return arguments


def _one_image(predictions: Predictions, image: str | None, photo: Path | None) -> np.ndarray:
    """The rows of the image that is named, else the one that the photo is of, else the first."""
    groups = predictions.groups
    if image is not None:
        rows = np.flatnonzero(predictions.in_image(image))
    elif groups is None or not len(groups) or (groups == groups[0]).all():
        return np.arange(len(predictions))
    else:
        rows = np.sort(np.unique(groups, return_index=True)[1])
        if photo is not None:
            rows = np.array([row for row in rows if _is_of(photo, _image_names(predictions, int(row)))])
            if len(rows) != 1:
                raise InputError(f"cannot tell which image {photo} is: name it with --image")
    assert groups is not None
    if (count := len(np.unique(groups[rows]))) > 1:
        say(f"taking the first of {count:,} images: choose another with --image")
    return np.flatnonzero(groups == groups[rows[0]])


def _image_names(predictions: Predictions, row: int = 0) -> list[str]:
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
