"""Photos, however large: their size, their place on a map, and a part of them at the size it is shown."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.errors import Argument, InputError

Photo: TypeAlias = str | PathLike | Image.Image | ArrayLike
PHOTO_SUFFIXES = ".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff"
MOST_PIXELS = 1 << 30  # Pillow decodes a whole image at once, at four bytes each
DETAIL = 4  # pixels of the photo along one of the picture: more would not show
NO_DATA = -999  # rasters mark their gaps with this or less: -9999, -32768
SUBFILE, BITS = 254, 258  # TIFF's tags
PIXEL_SCALE, TIE_POINT, TRANSFORMATION, GEO_KEYS = 33550, 33922, 34264, 34735  # GeoTIFF's
PIXEL_IS_POINT = [1025, 0, 1, 2]  # the GeoTIFF key which says that coordinates are those of pixels' centres

_raising_the_limit = Lock()


@contextmanager
def _opened(path: str | PathLike) -> Iterator[Image.Image]:
    """Pillow's limit on pixels is global and far below a scene's size, so `MOST_PIXELS` takes its place."""
    with _raising_the_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            with Image.open(path) as file:
                yield file
        except UnidentifiedImageError as error:
            raise InputError(
                f"{error}: a photo is grey or RGB. Of a raster with other bands, export three: "
                f"gdal_translate -b 1 -b 2 -b 3 {shlex.quote(str(path))} rgb.tif"
            ) from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def size_of(photo: Photo) -> tuple[int, int]:
    """Width and height. A file counts as upright, as OpenCV shows it to a detector."""
    if isinstance(photo, Image.Image):
        return photo.size
    if not isinstance(photo, str | PathLike):
        height, width = _pixels(photo).shape[:2]
        return width, height
    with _opened(photo) as file:
        return file.size[::-1] if _lies_on_its_side(file) else file.size


def _lies_on_its_side(file: Image.Image) -> bool:
    """Pillow turns a TIFF by itself. It would decode a whole PNG to look for EXIF data after the pixels."""
    return (
        "exif" in file.info and file.format != "TIFF" and file.getexif().get(ExifTags.Base.Orientation, 1) > 4
    )


def georeference(photo: Photo) -> np.ndarray | None:
    """The 3 x 3 matrix from pixels to the map, by the photo's world file or GeoTIFF tags, if it has any."""
    if not isinstance(photo, str | PathLike):
        return _tagged(photo)
    path = Path(photo)
    for suffix in f"{path.suffix[:2]}{path.suffix[-1:]}w", f"{path.suffix}w", ".wld":
        for world in filter(
            Path.is_file, (path.with_name(path.stem + case) for case in (suffix, suffix.upper()))
        ):
            try:
                return _affine(np.array(world.read_text().split(), float).reshape(3, 2).T, centres=True)
            except ValueError:
                raise InputError(f"{world} is not a world file, which has six numbers") from None
    with _opened(path) as file:
        return _tagged(file)


def _tagged(photo: Any) -> np.ndarray | None:
    tags = getattr(photo, "tag_v2", {})
    centres = PIXEL_IS_POINT in np.reshape(tags.get(GEO_KEYS, ()), (-1, 4)).tolist()
    if TRANSFORMATION in tags:
        return _affine(np.reshape(tags[TRANSFORMATION], (4, 4))[:2, [0, 1, 3]], centres)
    if PIXEL_SCALE not in tags or TIE_POINT not in tags:
        return None
    (across, down), (column, row, _, x, y) = tags[PIXEL_SCALE][:2], tags[TIE_POINT][:5]
    return _affine(np.array([[across, 0, x - column * across], [0, -down, y + row * down]]), centres)


def _affine(rows: np.ndarray, centres: bool) -> np.ndarray | None:
    matrix = np.vstack([rows, [0, 0, 1]]) @ [[1, 0, -centres / 2], [0, 1, -centres / 2], [0, 0, 1]]
    return matrix if np.isfinite(matrix).all() and np.linalg.det(matrix) else None


def part_of(photo: Photo, box: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """The pixels within `box`, in RGB and resized."""
    if isinstance(photo, str | PathLike):
        whole = size_of(photo)
        with _opened(photo) as file:
            _choose_resolution(file, min(1, size[0] / (box[2] - box[0])))
            if file.width * file.height > MOST_PIXELS:
                raise InputError(
                    f"{photo} has {file.width:,} x {file.height:,} pixels, over the limit of "
                    f"{MOST_PIXELS:,}: add overviews to it, or cut out the part to draw"
                )
            ImageOps.exif_transpose(file, in_place=True)
            picture = part_of(file, box * np.tile(np.divide(file.size, whole), 2), size)
            # Of 16-bit colour Pillow keeps the high bytes, which a sensor of 12 bits leaves nearly black.
            is_deep = np.max(getattr(file, "tag_v2", {}).get(BITS, 8)) > 8 and file.mode.startswith("RGB")
            return ImageOps.autocontrast(picture, preserve_tone=True) if is_deep else picture
    step = max(1, int((box[2] - box[0]) / size[0] / DETAIL))
    low, high = np.floor(box[:2]).astype(int), np.minimum(np.ceil(box[2:]), size_of(photo)).astype(int)
    if isinstance(photo, Image.Image):
        thinned = -((low - high) // step)
        photo = photo.resize(tuple(thinned), Image.Resampling.NEAREST, (*low, *high))
    else:
        photo = _pixels(photo)[low[1] : high[1] : step, low[0] : high[0] : step]
    picture = _in_rgb(photo)
    within = (box - np.tile(low, 2)) * np.tile(picture.size / (high - low), 2)
    picture = picture.resize(size, Image.Resampling.LANCZOS, tuple(np.minimum(within, picture.size * 2)))
    picture.info = {}  # Pillow would pass on the photo's EXIF data and comments to what is drawn on it
    return picture


def _choose_resolution(file: Any, scale: float) -> None:
    """Decode no more than is shown, where the format allows: a TIFF's overview, or a JPEG at a fraction."""
    wanted = np.ceil(np.multiply(file.size, scale)).astype(int)
    if file.format != "TIFF":
        file.draft(None, tuple(wanted * DETAIL))
        return
    aspect, widths = file.width / file.height, {0: file.width}
    for page in count(1):
        try:
            file.seek(page)
        except EOFError:
            break
        except SyntaxError:  # Pillow's word for a kind of page that it cannot decode, such as a mask
            continue
        if (
            file.tag_v2.get(SUBFILE) == 1
            and file.width >= wanted[0]
            and abs(file.width / aspect - file.height) < 2
        ):
            widths[page] = file.width
    file.seek(min(widths, key=widths.__getitem__))


def _pixels(photo: Any) -> np.ndarray:
    pixels = to_numpy(photo.filled(0) if isinstance(photo, np.ma.MaskedArray) else photo, "image")
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        hint = ": choose three of its bands" * (pixels.ndim == 3 and pixels.size > 0)
        raise InputError(
            Argument("image"), f"must be (H, W), (H, W, 3) or (3, H, W), not {pixels.shape}{hint}"
        )
    return pixels


def _in_rgb(photo: Any) -> Image.Image:
    if isinstance(photo, Image.Image) and not photo.mode.startswith(("I", "F")):
        return photo.convert("RGB")
    pixels = np.asarray(photo)
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(np.where(pixels > NO_DATA, pixels, 0).astype(np.float32))
        black, white = min(pixels.min(), 0), max(pixels.max(), 1)
        pixels = ((pixels - black) * (255 / (white - black))).round().astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")
