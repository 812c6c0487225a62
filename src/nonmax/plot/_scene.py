"""One image's shapes, ready to draw: their figures on the backdrop, their colours and their labels."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from nonmax._core.arrays import ArrayLike, to_numpy
from nonmax._core.errors import Argument, InputError
from nonmax.plot._backdrop import MARGIN, corners_of, meet, moved, moved_bounds
from nonmax.plot._canvas import INK, PALETTE, PAPER, Canvas, blank
from nonmax.plot._figures import Shapes, radii, read_shapes
from nonmax.plot._results import Results, results_of
from nonmax.plot._view import View, backdrop_for, distinct_tiles

MOST_DROPPED = 1000  # a detector's every anchor would paint the picture grey
MOST_NUMBERED = 60  # candidates
DENSE = 20  # among more boxes of one class, a label gives only the score


class Scene:
    """The shapes of one image on their backdrop, and what a method made of them."""

    def __init__(
        self, given: Any, classes: ArrayLike | None, box_format: str, results: Results, view: View
    ) -> None:
        self.results, self.scores, count = results, results.scores, len(results.scores)
        self.classes = None if classes is None else to_numpy(classes, "classes")
        self.mixed = self.classes is not None and len(np.unique(self.classes)) > 1
        names = () if view.names is None else view.names
        self.names = dict(names if isinstance(names, Mapping) else enumerate(names))
        self.row_names = range(count) if view.row_names is None else list(view.row_names)
        if len(self.row_names) != count:
            raise InputError(Argument("row_names"), f"must have {count} entries, not {len(self.row_names)}")
        self.shapes = Shapes(given, self.scores, box_format)
        made = given[results.indices] if results.boxes is None else read_shapes(results.boxes, box_format)
        self.detections = Shapes(made, results.new_scores[results.indices], box_format)
        self.kind = self.shapes.kind

        bounds, final = self.shapes.bounds(), self.detections.bounds()
        # What a score threshold drops is never checked.
        self.drawable = np.isfinite(bounds).all(1) & (bounds[:, :2] <= bounds[:, 2:]).all(1)
        framed = np.vstack([bounds[results.took_part if results.took_part.any() else self.drawable], final])
        framed = framed[np.isfinite(framed).all(1)]
        self.tiles = distinct_tiles(view.tiles, box_format)
        self.backdrop, self.matrix = backdrop_for(self.shapes, framed, self.tiles, view)
        veil = blank(self.backdrop.size)
        self.dimmed = self.backdrop if view.image is None else Image.blend(self.backdrop, veil, 0.5)
        margin = 0 if view.image is None or view.region is None else MARGIN  # beyond a region lies more photo
        picture = np.array([margin, margin, *np.subtract(self.backdrop.size, margin)])
        self.in_sight = self.drawable.copy()
        self.in_sight[self.drawable] = meet(moved_bounds(self.matrix, bounds[self.drawable]), picture)
        self.shown = np.flatnonzero(meet(moved_bounds(self.matrix, final), picture))  # among the detections

        self.ranking = np.argsort(-self.scores, kind="stable")
        # A colour for each class or, if there is only one, for each detection and the rows behind it.
        clusters = np.where(results.into >= 0, results.into, np.arange(count))
        self.colours = colours_of(self.classes if self.mixed else clusters, self.scores)

    def visible(self, chosen: np.ndarray) -> np.ndarray:
        """Those of the chosen rows that show, best first."""
        return self.ranking[(chosen & self.in_sight)[self.ranking]]

    def wordings(self, row: int) -> list[str]:
        """What to call a detection, from the fullest form to the shortest."""
        new = self.results.new_scores[row]
        score = f"{new:.3f}" if 0 < new < 0.01 else f"{new:.2f}"
        forms = [score, "1.0" if score == "1.00" else score.removeprefix("0")]
        if self.classes is not None:
            label = self.classes[row : row + 1].tolist()[0]
            label = int(label) if isinstance(label, float) else label
            name = self.names.get(
                label, label if isinstance(label, str) and not label.isdigit() else f"#{label}"
            )
            forms.insert(0, f"{_short(name)} {score}")
        origin = self.results.origin(row, lambda other: _short(self.row_names[other]))
        return [f"{form} {origin}" for form in forms[:-1]] * bool(origin) + forms

    def canvas(self, dimmed: bool) -> Canvas:
        canvas = Canvas(self.dimmed if dimmed else self.backdrop)
        canvas.outline(moved(self.matrix, corners_of(self.tiles)), INK, 1, 0.6, dashed=True)
        return canvas

    def figures(self, rows: np.ndarray) -> Any:
        return self.kind.figures(self.shapes.take(rows), self.matrix)

    def add_candidates(self, canvas: Canvas, chosen: np.ndarray) -> None:
        """Thin outlines, fainter for those that are dropped before suppression."""
        took_part = self.results.took_part
        dropped, others = self.visible(chosen & ~took_part)[:MOST_DROPPED], self.visible(chosen & took_part)
        faint = min(0.45, max(0.12, 0.6 - len(dropped) / 1500))
        canvas.outline(self.figures(dropped), self.colours[dropped] if self.mixed else INK, 1, faint)
        canvas.outline(self.figures(others), self.colours[others], 1.2, 0.85)

    def add_detections(self, canvas: Canvas, places: np.ndarray) -> None:
        """Bold, labelled outlines, finer where the shapes are small."""
        if not len(places):
            return
        shapes, rows = self.detections.take(places), self.results.indices[places]
        figures, colours = self.kind.figures(shapes, self.matrix), self.colours[rows]
        bounds = moved_bounds(self.matrix, shapes.bounds())
        typical = np.median((bounds[:, 2:] - bounds[:, :2]).max(1))
        if self.results.radius:
            canvas.outline(
                radii(shapes.given, self.results.radius, self.results.distance, self.matrix), colours, 1, 0.5
            )
        width = 1.2 if self.kind.fill > 0.5 else np.clip(typical / 20, 1.2, 3)
        canvas.outline(figures, PAPER, width + 2, 0.55)  # a dark rim stands out on any photo
        canvas.outline(figures, colours, width, fill=self.kind.fill)
        is_dense = len(rows) > DENSE and not (self.mixed or self.is_numbered)
        if not (is_dense and typical < 8):  # then the labels would be all there is to see
            wordings = (self.wordings(row)[-is_dense:] for row in rows)
            text_size = np.clip(typical / 4, 9 if is_dense else 11, max(14, max(self.backdrop.size) / 55))
            canvas.label(figures, wordings, colours, round(text_size))

    @property
    def is_numbered(self) -> bool:
        """Whether the candidates are tagged with their rows, which the detections' labels speak of."""
        return self.results.method != "nms" and len(self.visible(self.results.took_part)) <= MOST_NUMBERED

    def before(self) -> Image.Image:
        canvas = self.canvas(dimmed=True)
        self.add_candidates(canvas, self.drawable)
        if self.is_numbered:
            rows = self.visible(self.results.took_part)
            canvas.label(
                self.figures(rows), ([_short(self.row_names[row])] for row in rows), self.colours[rows], 11
            )
        return canvas.picture()

    def after(self) -> Image.Image:
        canvas = self.canvas(dimmed=False)
        self.add_detections(canvas, self.shown)
        return canvas.picture()

    def notes(self) -> tuple[str, str]:
        """What to write over the two pictures."""
        results = self.results
        before = counted(len(self.scores), "candidate")
        if results.score_threshold is not None:
            before += f", {results.passing.sum():,} scoring {results.score_threshold:g} or more"
        before += _in_sight((self.in_sight & results.took_part).sum(), results.took_part.sum())
        after = results.summary() + _in_sight(len(self.shown), len(results.indices))
        return ", ".join(filter(None, [before, self.kind.view])), after


def scene_of(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float | None,
    classes: ArrayLike | None,
    class_agnostic: bool,
    box_format: str,
    view: View,
    **options: Any,
) -> Scene:
    """Run a method. The options are those of `explain`."""
    given = read_shapes(boxes, box_format, view.tiles)
    options |= {"classes": None if class_agnostic else classes, "box_format": box_format}
    results = results_of(given, scores, iou_threshold, view.tiles, **options)
    return Scene(given, classes, box_format, results, view)


def _in_sight(shown: int, count: int) -> str:
    return "" if shown == count else f"; {shown:,} in sight"


def _short(name: object) -> str:
    return textwrap.shorten(str(name), 200)[:32]


def colours_of(labels: Any, scores: np.ndarray) -> np.ndarray:
    """Each row's colour. The labels take the palette in turn, by their best score."""
    ranking = np.argsort(-scores, kind="stable")
    _, best_rank, label = np.unique(labels[ranking], return_index=True, return_inverse=True)
    shade = np.empty(len(label), int)
    shade[ranking] = best_rank.argsort().argsort()[label]
    return np.array(PALETTE)[shade % len(PALETTE)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun[-1] in 'sx' else 's'}"
