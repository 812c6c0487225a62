"""A kernel takes the types that it declares, in either build. Any other is an exception."""

import pickle
import sys
from typing import NamedTuple

import numpy as np
import pytest

from nonmax._cpu.engine.rank import ranked
from nonmax._cpu.methods.pairwise import each_with_each
from nonmax._cpu.shapes.upright import Upright

BOXES, OUT = np.array([[0.0, 0, 4, 1], [0, 0, 1, 1]]), np.zeros((1, 1))


class Impostor(NamedTuple):
    bounds: np.ndarray


@pytest.mark.parametrize(
    "arguments",
    [
        (Upright(BOXES.astype(np.int64)), 0, 1, 0, OUT),
        (Upright(BOXES.astype(">f8")), 0, 1, 0, OUT),
        (Upright(BOXES.ravel()), 0, 1, 0, OUT),
        (Upright(np.asfortranarray(BOXES)), 0, 1, 0, OUT),
        (Upright(np.zeros(65, np.uint8)[1:].view(float).reshape(2, 4)), 0, 1, 0, OUT),
        (Upright(BOXES.tolist()), 0, 1, 0, OUT),
        (Upright(np.ma.array(BOXES)), 0, 1, 0, OUT),
        (Impostor(BOXES), 0, 1, 0, OUT),
        ((BOXES,), 0, 1, 0, OUT),
        (BOXES, 0, 1, 0, OUT),
        (Upright(BOXES), 0.5, 1, 0, OUT),
        (Upright(BOXES), "0", 1, 0, OUT),
        (Upright(BOXES), 0, 1, 0, None),
        (Upright(BOXES), 0, 1, 0),
        (Upright(BOXES), 0, 1, 0, OUT, OUT),
    ],
)
def test_a_wrong_type_is_a_type_error(arguments):
    out = np.zeros((1, 1))
    each_with_each(Upright(BOXES), 0, np.int32(1), 0, out)
    assert out == 0.25
    with pytest.raises(TypeError):
        each_with_each(*arguments)


def test_equal_dtypes_are_one_signature():
    scores, rows = (
        pickle.loads(pickle.dumps(np.array([1.0, 2.0]))),
        np.frombuffer(np.uint32([0, 1]), np.uintc),
    )
    assert ranked(scores, rows).tolist() == [1, 0]


def test_a_call_leaks_no_reference():
    scores, rows = np.array([1.0, 2.0]), np.uint32([0, 1])
    ranked(scores.astype(np.float32), rows), ranked(scores, rows)
    watched = scores, rows, rows.dtype, np.ndarray
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        ranked(scores, rows)
    assert list(map(sys.getrefcount, watched)) == before
