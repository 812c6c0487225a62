"""`nonmax demo`, `nonmax plot` and `nonmax tune`."""

import json
import shlex
import shutil

import numpy as np
import oracle
import polars as pl
import pytest
from commands import fails, succeeds
from labelled import CATEGORIES, labelled_scene, pycocotools
from PIL import Image

from nonmax.cli._demo import SAMPLE
from nonmax.plot import before_after
from nonmax.tuning import tune

CANDIDATES = SAMPLE / "candidates.csv"
GIVEN, TRUTH = labelled_scene(neighbours=0.8)
QUICK = "--methods", "nms", "--thresholds", "0.7"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "truth.json").write_text(json.dumps(TRUTH))
    labels = {"image_id": GIVEN["groups"], "category_id": GIVEN["classes"], "score": GIVEN["scores"]}
    corners = dict(zip(["x1", "y1", "x2", "y2"], GIVEN["boxes"].T, strict=True))
    pl.DataFrame(labels | corners).write_csv("boxes.csv")
    return tmp_path


def sample(name):
    table = pl.read_csv(CANDIDATES).filter(image=name)
    return table[:, 3:].to_numpy(), table["score"].to_numpy(), table["label"].to_numpy()


def holds(path, picture):
    with Image.open(path) as file:
        return np.array_equal(file, picture)


@pytest.mark.parametrize(
    ("arguments", "iou", "score"), [((), 0.5, 0.25), (("--iou", 0.8, "--score", 0.1), 0.8, 0.1)]
)
def test_the_demo_prints_what_the_oracle_keeps(arguments, iou, score):
    lines = succeeds("demo", *arguments).out.splitlines()
    assert lines[-1].split()[:2] == ["all", "580"]
    assert len(lines) == 6
    for name, *counts in (line.split()[:4] for line in lines[1:-1]):
        boxes, scores, classes = sample(name)
        keep = oracle.nms(boxes, scores, iou, classes=classes, score_threshold=score)
        assert list(map(int, counts)) == [len(scores), (scores >= score).sum(), len(keep)]
    with Image.open("nonmax-demo.png") as picture:
        assert picture.width > 1500


@pytest.mark.parametrize(
    "arguments",
    [("--image", "coffee"), ("--photo", SAMPLE / "coffee.jpg"), ("--image", "coffee.jpg", "--photo", SAMPLE)],
)
def test_plot_draws_what_the_function_draws(arguments):
    succeeds("plot", CANDIDATES, "--score", 0.1, "--iou", 0.7, *arguments)
    boxes, scores, classes = sample("coffee.jpg")
    expected = before_after(
        boxes, scores, 0.7, classes=classes, score_threshold=0.1, image=SAMPLE / "coffee.jpg"
    )
    assert holds("nonmax-plot.png", expected)


def test_plot_says_which_image_it_took():
    said = succeeds("plot", "boxes.csv", "--animate", "--size", 200).err
    assert "first of 24 images" in said
    assert "drawing 10 on a blank grid" in said
    with Image.open("nonmax-plot.gif") as file:
        assert file.n_frames > 3


def test_plot_finds_the_photo_of_a_coco_id_and_never_overwrites_it(folder):
    shutil.copyfile(SAMPLE / "coffee.jpg", "000012.jpg")
    assert "on 000012.jpg" in succeeds("plot", "boxes.csv", "--image", 12).err
    assert "is an input" in fails("plot", "boxes.csv", "--image", 12, "-o", "000012.jpg")
    assert (folder / "000012.jpg").read_bytes() == (SAMPLE / "coffee.jpg").read_bytes()


def test_plot_scales_and_names_yolo_boxes(folder):
    (folder / "coffee.txt").write_text("1 0.5 0.5 0.25 0.5 0.9\n")
    succeeds("plot", "coffee.txt", "--photo", SAMPLE / "coffee.jpg", "--names", "saucer,cup")
    expected = before_after([[225, 100, 375, 300]], [0.9], classes=["cup"], image=SAMPLE / "coffee.jpg")
    assert holds("nonmax-plot.png", expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("demo", "-o", "boxes.csv"), "end its name in"),
        (("demo", "--iou", 50), "--iou"),
        (("plot", "boxes.csv", "--image", "nope"), "no image 'nope'"),
        (("plot", "boxes.csv", "--photo", SAMPLE / "coffee.jpg"), "cannot tell which image"),
        (("plot", "boxes.csv", "--photo", SAMPLE), "has 0 photos of 10"),
        (("plot", "boxes.csv", "--image", 10, "--photo", "truth.json"), "cannot identify image"),
        (("plot", "boxes.csv", "--animate", "-o", "a.jpg"), ".gif, .webp or .png"),
        (("tune", "boxes.csv", "missing.json"), "missing.json: No such file"),
        (("tune", "boxes.csv", "boxes.csv"), "not COCO ground truth"),
        (("tune", CANDIDATES, "truth.json"), "image ids do not match"),
        (("tune", "boxes.csv", "truth.json", "--thresholds", "low"), "takes numbers"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(arguments, message, folder):
    assert message in fails(*arguments)
    assert {path.name for path in folder.iterdir()} == {"boxes.csv", "truth.json"}


def test_tune_gives_the_figures_of_the_function():
    printed = succeeds("tune", "boxes.csv", "truth.json", *QUICK, "--json", "--plot", "chart.png")
    expected = tune(truth=TRUTH, **GIVEN, methods=["nms"], thresholds=[0.7])
    assert json.loads(printed.out) == expected.to_dict()
    assert holds("chart.png", expected.plot())


@pytest.mark.parametrize("method", ["nms", "diou", "soft", "soft-linear", "soft-matrix", "merge-weighted"])
def test_the_printed_command_earns_the_printed_f1(method):
    arguments = (
        "--methods",
        method,
        "--objective",
        "f1",
        "--baseline",
        0.05,
        "--thresholds",
        0.7,
        "--sigmas",
        0.5,
    )
    pl.read_csv("boxes.csv").rename({"score": "how sure"}).write_csv("boxes.csv")
    lines = succeeds(
        "tune", "boxes.csv", "truth.json", "--score-column", "how sure", *arguments
    ).out.splitlines()
    assert " = nonmax." in lines[-1]
    succeeds(*shlex.split(lines[-2])[1:], "-o", "kept.csv")
    kept = pl.read_csv("kept.csv").to_numpy()
    f1 = pycocotools(TRUTH, kept[:, 3:], kept[:, 2], kept[:, 1], kept[:, 0])[2](0)
    assert next(line for line in lines if line.endswith(" best")).split()[5] == f"{f1:.4f}"


def test_tune_reads_a_folder_of_yolo_files(folder):
    (folder / "labels").mkdir()
    low, high = np.split(GIVEN["boxes"] / [640, 700, 640, 700], 2, axis=1)
    table = np.column_stack(
        [np.searchsorted(list(CATEGORIES), GIVEN["classes"]), (low + high) / 2, high - low, GIVEN["scores"]]
    )
    for image in np.unique(GIVEN["groups"]):
        np.savetxt(f"labels/photo_{image}.txt", table[GIVEN["groups"] == image], "%.12g")
    assert "--category-ids sorted" in fails("tune", "labels", "truth.json", *QUICK)
    printed = succeeds("tune", "labels", "truth.json", *QUICK, "--category-ids", "sorted")
    assert (
        printed.out.splitlines()[:3]
        == succeeds("tune", "boxes.csv", "truth.json", *QUICK).out.splitlines()[:3]
    )
    assert "warning: The predicted boxes are fractions" in printed.err
