"""Choosing among `Detections` keeps every field in step."""

import dataclasses
import inspect

import numpy as np
import pytest
import shapely
import torch

import nonmax
from nonmax import Detections

ROWS = np.arange(5)
INDICES = [slice(1, 4), slice(None, None, -2), slice(0), ROWS > 2, [4, 0], [-1], [], [1, 1], np.uint8([2])]


def five(kind=np.asarray):
    names = [field.name for field in dataclasses.fields(Detections) if field.name != "assignment"]
    return Detections(**{name: kind(ROWS + 10 * place) for place, name in enumerate(names)})


def test_the_constructor_takes_the_fields():
    assert (
        [*inspect.signature(Detections).parameters] == [*vars(five())] == [*Detections.__dataclass_fields__]
    )


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
@pytest.mark.parametrize("index", INDICES)
def test_every_field_follows(index, kind):
    found = five(kind)
    for name, column in vars(found[kind(index) if isinstance(index, np.ndarray) else index]).items():
        if name != "assignment":
            assert type(column) is type(found.scores)
            assert column.tolist() == np.asarray(getattr(found, name))[index].tolist()


@pytest.mark.parametrize("index", INDICES)
def test_geometries_and_run_lengths_follow(index):
    runs = [{"size": [1, 1], "counts": [row]} for row in range(5)]
    found = Detections(shapely.points(ROWS, ROWS), ROWS, None, ROWS, masks=runs)[index]
    assert [point.x for point in found.boxes] == [run["counts"][0] for run in found.masks] == [*ROWS[index]]
    assert found.classes is None


def test_a_number_or_iteration_gives_one_row():
    found = five()
    assert [row.boxes.tolist() for row in found] == [[0], [1], [2], [3], [4]]
    assert found[-1].boxes.tolist() == found[np.int32(4)].boxes.tolist() == [4]
    assert np.shares_memory(found[1].masks, found.masks)


@pytest.mark.parametrize("index", [5, [7], [True], "boxes", (0, 1), [0.5], [[0]], None, True])
def test_a_bad_index_is_refused(index):
    with pytest.raises((IndexError, TypeError)):
        five()[index]


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_members_follow_their_detection(kind):
    boxes = [[0, 0, 9, 9], [20, 0, 29, 9], [0, 0, 9, 8], [40, 0, 49, 9], [40, 0, 49, 8], [70, 0, 79, 9]]
    merged = nonmax.merge(kind(np.float32(boxes)), [0.9, 0.8, 0.7, 0.6, 0.5, 0.1], score_threshold=0.2)
    assert merged[[2, 0]].assignment.tolist() == [1, -1, 1, 0, 0, -1]
    assert [rows.tolist() for rows in merged[[2, 0]].members] == [[3, 4], [0, 2]]
    assert [row.members[0].tolist() for row in merged] == [[0, 2], [1], [3, 4]]
    with pytest.raises(IndexError, match="twice"):
        merged[[0, 0]]
