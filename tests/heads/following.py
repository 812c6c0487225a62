"""A user who does whatever an error message says."""

import numpy as np

from nonmax import InputError, postprocess
from nonmax._core.errors import Option
from nonmax.heads._layouts import LAYOUTS, SPECIAL_OPTIONS
from nonmax.heads._layouts.head import Blank

STEPS = {
    "[None]": lambda tensors: [tensor[None] for tensor in tensors],
    "swapaxes(1, 2)": lambda tensors: [tensors[0].swapaxes(1, 2), *tensors[1:]],
    "other order": lambda tensors: tensors[::-1],
    "output[0]": lambda tensors: tensors[:1],
}


def remedies(error):
    """Each separate piece of advice, as its steps and its options."""
    found = [([], {})]
    for part in error.parts:
        if isinstance(part, Option):
            found[-1][1][part.name] = part.value
        elif type(part) is str:
            if part.lower().startswith(("; or", "; if", "; to fit", "to fit")):
                found.append(([], {}))
            found[-1][0].extend(step for words, step in STEPS.items() if words in part)
    return [(steps, options) for steps, options in found if steps or options]


def endings(tensors, layout, options, known, trail=()):
    """Every result that the advice can lead to, with the messages on the way. `known` fills in blanks."""
    options = {k: v for k, v in options.items() if k not in SPECIAL_OPTIONS or k in LAYOUTS[layout].takes}
    try:
        return [(postprocess(tensors, layout, **options), trail)]
    except InputError as error:
        trail, advice = (*trail, f"{layout}: {error}"), remedies(error)
    assert len(trail) < 8, trail
    found = []
    for steps, changes in advice:
        changes = {name: known.get(name) if isinstance(v, Blank) else v for name, v in changes.items()}
        if any(value is None for value in changes.values()):
            continue
        changed, arranged = {**options, **changes}, tensors
        for step in steps:
            arranged = step(arranged)
            if np.ndim(changed.get("quantization")) == 2 and step in (
                STEPS["other order"],
                STEPS["output[0]"],
            ):
                changed["quantization"] = step(changed["quantization"])
        found += endings(arranged, changed.pop("layout", layout), changed, known, trail)
    return found


def same(batch, wanted):
    return len(batch) == len(wanted) and all(
        np.array_equal(a.classes, b.classes)
        and a.boxes.shape == b.boxes.shape
        and np.allclose(a.boxes, b.boxes)
        and np.allclose(a.scores, b.scores)
        for a, b in zip(batch, wanted, strict=True)
    )
