"""One image's boxes, ready to draw: their corners on the backdrop, their colours and their labels."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from nonmax._api.convert import convert
from nonmax._api.explain import Explanation
from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.box_formats import BOX_FORMATS
from nonmax._core.errors import Argument, InputError, Option
from nonmax.plot._backdrop import Photo, grid_around, photo_under
from nonmax.plot._canvas import INK, PALETTE, Canvas, blank

Names: TypeAlias = Sequence[str] | Mapping[Any, str]
SIZES = range(100, 8001)
MOST_DROPPED = 1000  # a detector's every anchor would paint the picture grey
CROWD = 20  # among more boxes of one class, a label gives only the score


class Scene:
    """The boxes of one image on their backdrop.

    With an `explanation`, it also knows which boxes stay and which box removes each of the others.
    """

    def __init__(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        image: Photo | None,
        classes: ArrayLike | None,
        names: Names | None,
        box_format: str,
        size: int,
        explanation: Explanation[Any] | None = None,
    ) -> None:
        if size not in SIZES:
            raise InputError(Argument("size"), f"must be from {SIZES[0]} to {SIZES[-1]} pixels, not {size!r}")
        if BOX_FORMATS[box_format].shape == "cuboid":
            raise InputError(
                Option("box_format", box_format), "cannot be drawn: pass two of the three axes as 'xyxy'"
            )
        self.scores = to_numpy(scores, "scores").astype(float)
        self.classes = None if classes is None else to_numpy(classes, "classes")
        self.mixed = self.classes is not None and len(np.unique(self.classes)) > 1
        self.names = dict(names if isinstance(names, Mapping) else enumerate(() if names is None else names))
        count = len(self.scores)
        self.kept = np.ones(count, bool) if explanation is None else to_numpy(explanation.kept, "kept")
        self.passing = np.ones(count, bool) if explanation is None else explanation.reason != "low_score"
        other = -1 if explanation is None else to_numpy(explanation.other, "other")
        self.suppressor = np.where(self.kept, -1, other)
        self.in_nms = self.kept | (self.suppressor >= 0)

        numbers = to_numpy(boxes, "boxes").astype(float)
        corners = convert(numbers, box_format, "xyxyxyxy").reshape(-1, 4, 2)
        self.drawable = np.isfinite(corners).all((1, 2))  # what a score threshold drops is never checked
        framed = corners[self.in_nms if self.in_nms.any() else self.drawable]
        self.backdrop, origin, scale = (
            grid_around(framed, size) if image is None else photo_under(framed, image, size)
        )
        self.corners = (corners - origin) * scale
        self.dimmed = (
            self.backdrop if image is None else Image.blend(self.backdrop, blank(self.backdrop.size), 0.5)
        )
        self.ranking = np.argsort(-self.scores, kind="stable")
        # A colour for each class or, if there is only one, for each kept box and those it removes.
        clusters = np.where(self.suppressor >= 0, self.suppressor, np.arange(count))
        self.colours = colours_of(self.classes if self.mixed else clusters, self.scores)

    def best_first(self, chosen: np.ndarray) -> np.ndarray:
        return self.ranking[(chosen & self.drawable)[self.ranking]]

    def wordings(self, row: int) -> list[str]:
        """What to call a box, from the fullest form to the shortest."""
        score = f"{self.scores[row]:.3f}" if 0 < self.scores[row] < 0.01 else f"{self.scores[row]:.2f}"
        forms = [score, "1.0" if score == "1.00" else score.removeprefix("0")]
        if self.classes is None:
            return forms
        label = self.classes[row : row + 1].tolist()[0]
        label = int(label) if isinstance(label, float) else label
        name = self.names.get(label, label if isinstance(label, str) else f"#{label}")
        return [f"{textwrap.shorten(str(name), 200)[:32]} {score}", *forms]

    def add_candidates(self, canvas: Canvas, chosen: np.ndarray) -> None:
        """Thin outlines, fainter for boxes that are dropped before suppression."""
        dropped, others = (
            self.best_first(chosen & ~self.in_nms),
            self.best_first(chosen & self.in_nms),
        )
        dropped = dropped[:MOST_DROPPED]
        faint = min(0.45, max(0.12, 0.6 - len(dropped) / 1500))
        canvas.outline(self.corners[dropped], self.colours[dropped] if self.mixed else INK, 1, faint)
        canvas.outline(self.corners[others], self.colours[others], 1.2, 0.85)

    def add_detections(self, canvas: Canvas, rows: np.ndarray) -> None:
        """Bold, labelled outlines, finer where the boxes are small."""
        if len(rows):
            corners = self.corners[rows]
            typical = np.median(np.ptp(corners, axis=1).max(1))
            text_size = np.clip(typical / 4, 9, max(14, max(self.backdrop.size) / 55))
            canvas.highlight(corners, self.colours[rows], np.clip(typical / 20, 1.2, 3))
            first = -1 if len(rows) > CROWD and not self.mixed else 0
            wordings = (self.wordings(row)[first:] for row in rows)
            canvas.label(corners, wordings, self.colours[rows], round(text_size))

    def before(self) -> Image.Image:
        canvas = Canvas(self.dimmed)
        self.add_candidates(canvas, self.drawable)
        return canvas.picture()

    def after(self) -> Image.Image:
        canvas = Canvas(self.backdrop)
        self.add_detections(canvas, self.best_first(self.kept))
        return canvas.picture()


def colours_of(families: Any, scores: np.ndarray) -> np.ndarray:
    """Each row's colour. The families take the palette in turn, by their best score."""
    ranking = np.argsort(-scores, kind="stable")
    _, best_rank, family = np.unique(families[ranking], return_index=True, return_inverse=True)
    shade = np.empty(len(family), int)
    shade[ranking] = best_rank.argsort().argsort()[family]
    return np.array(PALETTE)[shade % len(PALETTE)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('x') else 's'}"


def metric_name(metric: str) -> str:
    return metric.upper().replace("IO", "Io")
