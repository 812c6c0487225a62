"""Drawing in pixels: outlines, labels that avoid each other, captions, and pictures laid out side by side."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from PIL import Image

from nonmax._core.outlines import Outlines

Figures: TypeAlias = Outlines | np.ndarray  # or (N, V, 2)
PAPER, BLANK, GRID = "#0f141c", "#1a212d", "#283142"
INK, MUTED, RED = "#f2f5f9", "#9aa7b8", "#ff5468"
PALETTE = ["#35e0a1", "#ffc83d", "#4cc2ff", "#ff7ac6", "#b79bff", "#ff9950", "#c3ec52", "#6ff0f0"]
GAP = 16
SINGLY, BATCH = 1000, 200
MOST_LABELLED = 2000  # among more boxes, labels would only hide them


class Canvas:
    """A transparent layer over a picture. The origin is at the top left."""

    def __init__(self, background: Image.Image) -> None:
        self.background = background
        self.width, self.height = background.size
        self.renderer = RendererAgg(self.width, self.height, dpi=72)  # one point is one pixel
        self.flip = Affine2D().scale(1, -1).translate(0, self.height)

    def outline(
        self,
        figures: Figures,
        colours: Any,
        width: float,
        opacity: float = 1,
        fill: float = 0,
        dashed: bool = False,
    ) -> None:
        """Draw the figures, the first on top, in one colour or in one each."""
        figures = Outlines.of_array(figures) if isinstance(figures, np.ndarray) else figures
        colours = np.broadcast_to(colours, len(figures))
        for rows in _strokes(colours):
            pen = self.renderer.new_gc()
            pen.set_foreground(to_rgba(colours[rows[0]], opacity))
            pen.set_linewidth(width)
            if dashed:
                pen.set_dashes(0, [5, 4])
            inside = to_rgba(colours[rows[0]], fill) if fill else None
            self.renderer.draw_path(pen, _path(figures[rows]), self.flip, inside)

    def measure(self, text: str, size: float, bold: bool = False) -> float:
        return self.renderer.get_text_width_height_descent(text, _font(size, bold), ismath=False)[0]

    def write(
        self, text: str, x: float, baseline: float, size: float, colour: str, bold: bool = False
    ) -> None:
        pen = self.renderer.new_gc()
        pen.set_foreground(colour)
        self.renderer.draw_text(pen, x, baseline, text, _font(size, bold), angle=0)

    def label(
        self, figures: Outlines, wordings: Iterable[Sequence[str]], colours: Iterable[str], size: float
    ) -> None:
        """Tag each figure with the first of its wordings that fits beside it, or with none."""
        if not 0 < len(figures) <= MOST_LABELLED:
            return
        corners = np.split(figures.points, figures.rings[figures.shapes[1:-1]])
        low, high = np.array([(points.min(0), points.max(0)) for points in corners]).swapaxes(0, 1)
        height = round(size * 1.45)
        # A tag may lie across a large box, but would hide a small or thin one.
        taken = np.hstack([low, high])[((high - low).max(1) < 3 * height) | ((high - low)[:, 1] < height)]
        in_sight = ((high > 0) & (low < (self.width, self.height))).all(1)
        for box, texts, colour, visible in zip(corners, wordings, colours, in_sight, strict=False):
            for text in texts if visible else ():
                width = self.measure(text, size, bold=True) + size * 0.7
                if (spot := self._free_spot(box, width, height, taken)) is not None:
                    self.outline(spot[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(1, 4, 2), colour, 0, fill=1)
                    self.write(text, spot[0] + size * 0.33, spot[1] + size * 1.08, size, PAPER, bold=True)
                    taken = np.vstack([taken, spot])
                    break

    def _free_spot(self, box: np.ndarray, width: float, height: int, taken: np.ndarray) -> np.ndarray | None:
        """A rectangle on the canvas that touches the box's top or bottom and overlaps nothing taken."""
        top, bottom = box[box[:, 1] <= box[:, 1].min() + 1], box[box[:, 1] >= box[:, 1].max() - 1]
        for edge, rise in (top, height), (top, 0), (bottom, 0), (bottom, height):
            for x in edge[:, 0].min() - 1, edge[:, 0].max() + 1 - width:
                start = np.clip((x, edge[0, 1] - rise), 0, (self.width - width, self.height - height))
                spot = np.hstack([start, start + np.array([width, height])])
                if not ((spot[:2] + 1 < taken[:, 2:]) & (spot[2:] - 1 > taken[:, :2])).all(1).any():
                    return spot
        return None

    def picture(self) -> Image.Image:
        layer = Image.fromarray(np.asarray(self.renderer.buffer_rgba()))
        return Image.alpha_composite(self.background.convert("RGBA"), layer).convert("RGB")


def _path(figures: Outlines) -> Path:
    starts, ends = figures.rings[:-1], figures.rings[1:]
    codes = np.full(len(figures.points), Path.LINETO)
    codes[starts] = Path.MOVETO
    return Path(
        np.insert(figures.points, ends, figures.points[starts], 0), np.insert(codes, ends, Path.CLOSEPOLY)
    )


def _strokes(colours: np.ndarray) -> Iterator[np.ndarray]:
    """The rows to draw at once, last to first: the best singly, the rest in batches of one colour."""
    for colour in np.unique(colours[SINGLY:]):
        rows = SINGLY + np.flatnonzero(colours[SINGLY:] == colour)
        yield from np.array_split(rows, len(rows) // BATCH + 1)
    yield from np.arange(min(len(colours), SINGLY))[::-1, None]


def _font(size: float, bold: bool) -> FontProperties:
    return FontProperties(size=size, weight="bold" if bold else "normal")


def blank(size: tuple[int, int]) -> Image.Image:
    return Image.new("RGB", size, BLANK)


def captioned(picture: Image.Image, title: str, note: str = "", size: int = 20) -> Image.Image:
    """The picture under a title and a quieter note."""
    note_size = round(size * 0.75)
    band = Canvas(Image.new("RGB", (picture.width, round(size * (2.9 if note else 1.8))), PAPER))
    lines = [(title, size, size, INK, True), (note, size * 2.15, note_size, MUTED, False)]
    for text, baseline, points, colour, bold in lines:
        if text := textwrap.shorten(text, 200):
            shrink = min(1, picture.width / (band.measure(text, points, bold) * 1.03))
            band.write(text, 0, baseline, points * shrink, colour, bold)
    return montage([[band.picture()], [picture]], gap=0)


def montage(rows: Sequence[Sequence[Image.Image]], gap: int = GAP, margin: int = 0) -> Image.Image:
    """Rows of pictures as one. The pictures of a row stand on the same line."""
    heights = [max(picture.height for picture in row) for row in rows]
    width = max(sum(picture.width + gap for picture in row) for row in rows)
    result = Image.new(
        "RGB", (width - gap + 2 * margin, sum(heights) + gap * (len(rows) - 1) + 2 * margin), PAPER
    )
    y = margin
    for row, height in zip(rows, heights, strict=True):
        x = margin
        for picture in row:
            result.paste(picture, (x, y + height - picture.height))
            x += picture.width + gap
        y += height + gap
    return result
