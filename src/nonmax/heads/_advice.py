"""When tensors do not fit their layout, find the calls that would take them, by trying each."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nonmax._core.arrays import to_numpy
from nonmax._core.errors import InputError, Option, Part
from nonmax.heads._layouts import LAYOUTS, SPECIAL_OPTIONS, fits
from nonmax.heads._layouts.head import QUERIES, Blank, Decoded, Misfit, Shape
from nonmax.heads._layouts.options import UNSET, Options
from nonmax.heads._layouts.pyramids import square_input
from nonmax.heads._pipeline import candidates, with_priors
from nonmax.heads._plan import plan_for
from nonmax.heads._tensors import flatten_all

ONE_IMAGE = 500  # a longer axis is anchors, so three axes are already a batch
MOST_FIXES = 4
USUAL_ANCHORS = 3  # of a cell
UNKNOWN = Blank("...")


class Arrangement(NamedTuple):
    tensors: list[np.ndarray]
    order: Sequence[int]  # where each was in the output
    step: str


def advised(misfit: Misfit, given: Sequence[Any], layout: str, options: Options, priors: Any) -> InputError:
    """The same error, ending in the calls that would work."""
    as_given, *others = _arrangements([to_numpy(tensor, "output") for tensor in given], layout)

    def calls(arrangement: Arrangement, names: Sequence[str]) -> Iterator[tuple[Arrangement, list[Option]]]:
        for name in names:
            if (changes := _changes(arrangement, name, options, priors)) is not None:
                if isinstance(misfit, Decoded) and name == "yolov5" and options.resize is None:
                    changes.append(Option("resize", LAYOUTS[layout].resize))
                yield arrangement, [Option("layout", name), *changes] if name != layout else changes

    rivals = [name for name in LAYOUTS if name != layout]
    found = [*(call for other in others for call in calls(other, [layout])), *calls(as_given, rivals)]
    found = found or [
        call for other in others if len(other.order) == len(given) for call in calls(other, rivals)
    ]
    parts: list[Part] = [*misfit.parts]
    if not found and _too_many_channels(layout, [tensor.shape for tensor in as_given.tensors], options):
        parts += ["; if there really are so many classes, pass", Option("num_classes", Blank("C"))]
    for number, (arrangement, changes) in enumerate(found):
        ended = isinstance(parts[-1], str) and parts[-1].endswith("?")
        parts.append("; or" if number else "To fit," if ended else "; to fit,")
        parts += [arrangement.step, "and pass" if arrangement.step and changes else "pass" if changes else ""]
        parts += [part for place, change in enumerate(changes) for part in ("and" * bool(place), change)]
    return InputError(*filter(None, parts))


def _too_many_channels(layout: str, shapes: list[Shape], options: Options) -> bool:
    return not fits(layout, shapes, options.num_classes) and fits(layout, shapes, max(shapes[0], default=0))


def _arrangements(tensors: list[np.ndarray], layout: str) -> Iterator[Arrangement]:
    first, order = tensors[0], range(len(tensors))
    yield Arrangement(tensors, order, "")
    if first.ndim == 2 or (first.ndim > 2 and len(first) > 1 and max(first.shape) <= ONE_IMAGE):
        yield Arrangement(
            [tensor[None] for tensor in tensors], order, "put a batch axis first: add it with [None]"
        )
    if first.ndim == 3 and first.shape[1] not in QUERIES:  # which are rows, for some layout
        step = "use swapaxes(1, 2)" + (" on the first tensor" if len(tensors) > 1 else "")
        yield Arrangement([first.swapaxes(1, 2), *tensors[1:]], order, step)
    if len(tensors) == 2:
        yield Arrangement(tensors[::-1], order[::-1], "put the tensors in the other order")
    if len(tensors) > 1 and LAYOUTS[layout].tensors == 1:
        yield Arrangement([first], order[:1], "take only output[0]")


def _changes(arrangement: Arrangement, layout: str, options: Options, priors: Any) -> list[Option] | None:
    """The options to add or change for the layout to take these tensors, or None if it will not."""
    shapes, description = [tensor.shape for tensor in arrangement.tensors], LAYOUTS[layout]
    if not fits(layout, shapes, options.num_classes):
        return None
    foreign = {name for name in SPECIAL_OPTIONS if name not in description.takes}
    options = options._replace(**{name: getattr(UNSET, name) for name in foreign})
    if np.ndim(options.quantization) == 2:
        options = options._replace(quantization=[options.quantization[place] for place in arrangement.order])
    changes: dict[str, Any] = {name: UNKNOWN for name in description.needs if getattr(options, name) is None}
    if "input_size" in changes and description.tensors == 1:  # the number of anchors tells it
        if (side := square_input(shapes[0][1])) is None:
            return None
        changes["input_size"], options = side, options._replace(input_size=side)
    elif "priors" in changes:  # any will do to check the tensors
        priors = np.ones(shapes[0][1:], np.float32)
        options = options._replace(priors=True, input_size=None)
    elif [*changes] == ["anchors"] and len(shapes) > 1:
        options = options._replace(anchors=(1,) * 2 * USUAL_ANCHORS * len(shapes))
    elif changes:  # so many tensors of just these shapes are evidence enough
        return [*map(Option, changes, changes.values())] if len(shapes) > 1 else None
    fixes = _fixes(arrangement.tensors, layout, options, priors if options.priors else None)
    return None if fixes is None else [*map(Option, changes, changes.values()), *fixes]


def _fixes(given: list[np.ndarray], layout: str, options: Options, priors: Any) -> list[Option] | None:
    """Follow each error that has a sure remedy, until the tensors pass."""
    (tensors, forms), fixes = flatten_all(given), []
    for _ in range(MOST_FIXES):
        try:
            plan = plan_for(layout, forms, options)
            plan = plan if priors is None else with_priors(plan, priors)
            for image in range(plan.images):
                candidates(plan, tensors, image)
        except InputError as error:
            fix = next((part for part in error.parts if isinstance(part, Option)), None)
            if isinstance(error, Misfit) or fix is None or fix.value is None or isinstance(fix.value, Blank):
                return None
            fixes.append(fix)
            options = options._replace(**{fix.name: fix.value})
        else:
            return fixes
    return None
