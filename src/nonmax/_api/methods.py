"""The methods by name, for tables, tuning and the command. Importing it loads none of them."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

import nonmax
from nonmax._core.box_formats import AVERAGED, BOX_FORMATS, UNITED

if TYPE_CHECKING:
    import numpy as np

# The formats whose shapes lie in a picture, which tiles can cut.
_FLAT = ("upright", "rotated", "quad", "polygon", "mask")
TILED = tuple(name for name, kind in BOX_FORMATS.items() if kind.shape in _FLAT)


class Outcome(NamedTuple):
    """Detections, best first: the input row of each, and its new box and score if the method makes any."""

    rows: "np.ndarray"
    boxes: "np.ndarray | None" = None
    scores: "np.ndarray | None" = None


class Method(NamedTuple):
    function: str  # in nonmax
    fixed: tuple[tuple[str, str], ...] = ()  # arguments
    takes: tuple[str, ...] = ()  # options that not every method has
    changes: tuple[str, ...] = ()  # "scores", and perhaps "boxes"
    needs: str | None = None  # a further argument with an entry for each box
    threshold: str = "iou_threshold"  # what the function calls it
    formats: Collection[str] = BOX_FORMATS  # those that it takes
    class_agnostic: bool = False

    def accepts(self, box_format: str) -> bool:
        return box_format in self.formats

    def call(self, boxes: Any, scores: Any, **options: Any) -> Any:
        """The result of its function."""
        if self.class_agnostic:
            options["classes"] = None
        return getattr(nonmax, self.function)(boxes, scores, **dict(self.fixed), **options)

    def run(self, boxes: "np.ndarray", scores: "np.ndarray", **options: Any) -> Outcome:
        return self.outcome(self.call(boxes, scores, **options))

    def outcome(self, result: Any) -> Outcome:
        if "boxes" in self.changes:
            return Outcome(result.indices, result.boxes, result.scores)
        return Outcome(result[0], None, result[1]) if self.changes else Outcome(result)


_SCORES, _BOTH = ("scores",), ("scores", "boxes")
METHODS = {
    "nms": Method("nms"),
    "soft": Method("soft_nms", (("method", "gaussian"),), ("sigma",), _SCORES),
    "soft-linear": Method("soft_nms", (("method", "linear"),), (), _SCORES),
    "soft-matrix": Method("soft_nms", (("method", "matrix"),), ("sigma",), _SCORES),
    "merge": Method("merge", (("method", "union"),), (), _BOTH, formats=UNITED),
    "merge-weighted": Method("merge", (("method", "weighted"),), (), _BOTH, formats=AVERAGED),
    "stitch": Method("stitch", needs="tiles", threshold="threshold", formats=TILED),
    "join": Method("join_tiles", (), (), _BOTH, "tiles", "threshold", TILED),
    "fuse": Method("fuse", (), ("weights", "conf_type"), _BOTH, "models", formats=AVERAGED),
}
# What `tune` compares: plain NMS also with other options.
TUNED = {
    "nms": METHODS["nms"],
    "agnostic": Method("nms", class_agnostic=True),
    **{metric: Method("nms", (("metric", metric),)) for metric in ("diou", "ios")},
    **{name: METHODS[name] for name in ("soft-linear", "soft", "soft-matrix", "merge-weighted")},
    **{name: method for name, method in METHODS.items() if method.needs},
}
