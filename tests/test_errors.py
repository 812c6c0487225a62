"""An error says which argument, row and option it is about, to programs and to the command."""

import pickle

import numpy as np
import pytest

import nonmax

PAIR, SCORES = np.array([[0.0, 0, 9, 9], [1, 0, 9, 9]]), np.array([0.9, 0.8])


def masked(values):
    mask = np.zeros(np.shape(values), bool)
    mask.flat[-1] = True
    return np.ma.array(values, mask=mask)


@pytest.mark.parametrize(
    ("call", "fields"),
    [
        (lambda: nonmax.nms([PAIR[0], [9, 9, 5, 5]], SCORES), ("boxes", 1, "box_format")),
        (lambda: nonmax.nms(PAIR, [1, np.nan]), ("scores", 1, None)),
        (lambda: nonmax.nms(PAIR, SCORES, 50), ("iou_threshold", None, None)),
        (lambda: nonmax.nms(PAIR, SCORES, groups=[0, 0.5]), ("groups", 1, None)),
        (lambda: nonmax.soft_nms(PAIR, [1, -1], score_threshold=None), ("scores", 1, None)),
        (lambda: nonmax.iou(PAIR, [PAIR[0], [np.inf] * 4]), ("b", 1, None)),
        (lambda: nonmax.stitch(PAIR + np.array([[0], [99]]), SCORES, PAIR), ("boxes", 1, None)),
        (lambda: nonmax.nms(PAIR, masked(SCORES)), ("scores", 1, None)),
        (lambda: nonmax.nms(masked(PAIR), SCORES), ("boxes", 1, None)),
        (lambda: nonmax.nms(list(masked(PAIR)), SCORES), ("boxes", 1, None)),
        (lambda: nonmax.nms(PAIR, SCORES, classes=masked([0, 1])), ("classes", 1, None)),
        (lambda: nonmax.mask_nms(masked(np.ones((2, 3, 3))), SCORES), ("masks", 1, None)),
        (lambda: nonmax.convert(masked(PAIR), "xyxy", "xywh"), ("boxes", 1, None)),
        (lambda: nonmax.postprocess(masked(np.ones((1, 5, 9))), "yolov8"), ("output", 0, None)),
    ],
)
def test_an_error_carries_its_argument_row_and_option(call, fields):
    with pytest.raises(nonmax.InputError) as caught:
        call()
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):  # as from a worker
        assert (error.argument, error.row, error.option) == fields
        assert isinstance(error, ValueError) and str(error) == str(caught.value)
        assert str(error).startswith(f"{error.argument} ")


def test_a_masked_array_with_nothing_masked_is_an_array():
    assert nonmax.nms(np.ma.array(PAIR), np.ma.array(SCORES, mask=[0, 0])).tolist() == [0]


def test_text_that_looks_like_a_row_or_an_option_stays_text():
    from nonmax._core.errors import Argument, Option, Row
    from nonmax.cli._terminal import one_line

    error = nonmax.InputError(
        Argument("iou_threshold"), "has 'a in row 7 method='", Row(2), ": see", Option("x_y", "a b")
    )
    assert one_line(error.at("f, line 3")) == "f, line 3: --iou has 'a in row 7 method=': see --x-y 'a b'"
