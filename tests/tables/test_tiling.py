"""Files of tiles: joining them, and coordinates or image names that are each tile's own."""

import json

import pandas as pd
import polars as pl
import pytest
import shapely
from commands import fails, save, succeeds

from nonmax.tables import suppress

pytestmark = pytest.mark.usefixtures("here")

HEADER = "tile_xmin,tile_ymin,tile_xmax,tile_ymax,xmin,ymin,xmax,ymax,score\n"
IN_THE_SCENE = "0,0,100,100,40,20,100,40,0.9\n60,0,160,100,60,20,130.1,40,0.7\n"
IN_ITS_TILE = "0,0,100,100,40,20,100,40,0.9\n60,0,160,100,0,20,70.1,40,0.7\n"
# A tile further along, so that a box that was not shifted lies outside it.
FAR = "300,0,400,100,{},20,{},40,0.5\n"


def boxes(text):
    return pl.read_csv(text.encode())["xmin", "xmax", "score"].rows()


def test_join_makes_one_box_of_the_pieces():
    path = save("a.csv", HEADER + IN_THE_SCENE)
    assert boxes(succeeds("run", path, "--method", "join").out) == [(40, 130.1, 0.9)]


@pytest.mark.parametrize("method", ["stitch", "join"])
def test_a_shift_is_offered_and_gives_the_same_as_the_scenes_coordinates(method):
    own, scene = (
        save(name, HEADER + rows + FAR.format(x, x + 10))
        for name, rows, x in [("own.csv", IN_ITS_TILE, 30), ("scene.csv", IN_THE_SCENE, 330)]
    )
    assert "pass --shift" in fails("run", own, "--method", method)
    assert (
        succeeds("run", own, "--method", method, "--shift").out
        == succeeds("run", scene, "--method", method).out
    )
    assert "needs no shift" in fails("run", scene, "--method", method, "--shift")


@pytest.mark.parametrize("method", ["stitch", "join"])
def test_an_image_column_that_names_tiles_is_asked_about(method):
    first, second = IN_THE_SCENE.splitlines(keepends=True)
    path = save("a.csv", f"slide,image,{HEADER}s,t1,{first}s,t2,{second}")
    assert "pass --group-columns slide; if it names whole" in fails("run", path, "--method", method)
    assert "kept 1 of 2" in succeeds("run", path, "--method", method, "--group-columns", "slide").err
    assert "kept 2 of 2" in succeeds("run", path, "--method", method, "--group-columns", "slide,image").err


def quad(x, y, side=20):
    return " ".join(f"{x + dx:g} {y + dy:g}" for dx, dy in [(0, 0), (side, 0), (side, side), (0, side)])


def test_dota_patches_are_put_together():
    lines = [
        f"P0770__1__0___334 0.9 {quad(600.3, 10)}\n",
        f"P0770__1__586___334 0.8 {quad(14.3, 10)}\n",
        f"P0770__0.5__0___0 0.95 {quad(300, 172, 10)}\n",
        f"P0771__1__586___334 0.7 {quad(14.3, 10)}\n",
    ]
    path = save("Task1_ship.txt", "".join(lines))
    by_itself = succeeds("run", path)
    assert by_itself.out == "".join(lines) and "--shift" in by_itself.err
    assert (
        succeeds("run", path, "--shift").out == f"P0770 0.95 {quad(600, 344)}\nP0771 0.7 {quad(600.3, 344)}\n"
    )
    assert "pass --shift" in fails("run", path, "--method", "stitch")
    assert "pass --tile-size" in fails("run", path, "--method", "stitch", "--shift")
    assert "kept 2 of 4" in succeeds("run", path, "--method", "stitch", "--shift", "--tile-size", 1024).err


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "names", [["a_0_0_100_100.png", "a_60_0_160_100.png"], ["a__100__0___0.png", "a__100__60___0.png"]]
)
def test_names_that_give_the_whole_tile(kind, names):
    outlines = shapely.to_wkt(shapely.box([40, 0], 20, [100, 70], 40)).tolist()
    for shape in [{"xyxy": [[40, 20, 100, 40], [0, 20, 70, 40]]}, {"geometry": outlines}]:
        joined = suppress(kind({"image": names, **shape, "score": [0.9, 0.7]}), method="join", shift=True)
        (cell,) = joined[next(iter(shape))]
        found = shapely.from_wkt(cell).bounds if isinstance(cell, str) else tuple(cell)
        assert (list(joined["image"]), found) == (["a.png"], (40, 20, 130, 40))


def test_both_forms_of_an_oriented_box_are_shifted():
    def record(image, x):
        corners = [x + 20, 60, x + 20, 40, x - 20, 40, x - 20, 60]
        return {
            "image_id": image,
            "file_name": f"{image}.png",
            "score": 0.9,
            "rbox": [x, 50, 40, 20, 0],
            "poly": corners,
        }

    path = save("predictions.json", [record("P1__1024__824___0", 50)])
    assert json.loads(succeeds("run", path, "--shift").out) == [record("P1", 874)]


def test_what_cannot_be_shifted():
    assert "needs each box's tile" in fails("run", save("a.csv", "x1,y1,x2,y2,score\n0,0,9,9,1\n"), "--shift")
    save("labels/P1__1024__824___0.txt", "0 .5 .5 .1 .1 .9\n")
    assert "fractions of a tile" in fails("run", "labels", "-o", "out", "--shift")


def test_joined_masks_get_their_box_and_area():
    def record(start, stop, score, **tile):
        runs = {"size": [100, 160], "counts": [start * 100, (stop - start) * 100, (160 - stop) * 100]}
        shape = {"segmentation": runs, "bbox": [start, 0, stop - start, 100], "area": (stop - start) * 100}
        corners = {"xmin": tile["x"], "ymin": 0, "xmax": tile["x"] + 100, "ymax": 100}
        return {"image_id": 1, "score": score, **shape, "tile": corners}

    path = save("a.json", [record(40, 100, 0.9, x=0), record(60, 130, 0.7, x=60)])
    (joined,) = json.loads(succeeds("run", path, "--method", "join").out)
    assert joined | {"tile": None} == record(40, 130, 0.9, x=0) | {"tile": None}


def test_masks_give_the_side_of_their_tiles_and_must_fit_it():
    full = {"size": [40, 40], "counts": [0, 1600]}
    records = [
        {"image_id": f"P1__1__{x}___0", "score": 0.9, "segmentation": mask}
        for x, mask in [(0, full), (40, full), (40, None)]
    ]
    path = save("a.json", json.dumps(records))
    joined, empty = json.loads(succeeds("run", path, "--shift", "--method", "join").out)
    assert (joined["segmentation"], empty["segmentation"]) == ({"size": [40, 80], "counts": [0, 3200]}, None)
    assert "must have the size of its tile" in fails("run", path, "--shift", "--tile-size", 64)


def test_named_tiles_in_the_scenes_coordinates_meet_given_their_size():
    lines = [f"P1__1__{x}___0 {score} {quad(1000, 10)}\n" for x, score in [(0, 0.9), (824, 0.8)]]
    assert succeeds("run", save("Task1_ship.txt", "".join(lines)), "--tile-size", 1024).out == lines[0]
    assert "named as tiles" in fails("run", save("a.csv", HEADER + IN_THE_SCENE), "--tile-size", 100)


def test_a_scale_in_the_name_is_not_lost_beside_tile_columns():
    path = save("a.csv", f"image,{HEADER}P1__0.5__100___0,100,0,200,100,0,0,9,9,0.9\n")
    assert "give the tiles a scale" in fails("run", path, "--shift")
