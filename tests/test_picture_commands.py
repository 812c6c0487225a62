"""`nonmax demo`, `nonmax explain`, `nonmax plot` and `nonmax tune`."""

import gzip
import json
import re
import shlex
import shutil

import numpy as np
import oracle
import polars as pl
import pytest
import shapely
from commands import fails, save, succeeds
from labelled import CATEGORIES, labelled_scene, pycocotools, tiled, two_models
from PIL import Image
from pycocotools import mask as coco_masks

import nonmax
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
    table_of(GIVEN).write_csv("boxes.csv")
    return tmp_path


def table_of(given):
    columns = {"image_id": given["groups"], "category_id": given["classes"], "score": given["scores"]}
    for prefix, key in ("", "boxes"), ("tile_", "tiles"):
        if key in given:
            columns |= {prefix + name: given[key][:, at] for at, name in enumerate(["x1", "y1", "x2", "y2"])}
    return pl.DataFrame(columns)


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


def test_plot_names_classes_that_are_written_as_floats():
    save("floats.csv", "x1,y1,x2,y2,score,class\n0,0,90,90,0.9,1.0\n")
    succeeds("plot", "floats.csv", "--names", "saucer,cup")
    assert holds("nonmax-plot.png", before_after([[0, 0, 90, 90]], [0.9], classes=["cup"]))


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
        (("tune", "boxes.csv", "boxes.csv", "--truth-class-column", "kind"), "boxes.csv"),
        (("tune", "boxes.csv", "truth.json", "--methods", "join"), "needs each box's tile"),
        (("tune", "boxes.csv", "truth.json", "--one-image"), "image with --group-columns"),
        (("plot", "boxes.csv", "--region", "1,2,3"), "left, top, right, bottom"),
        (("explain", "boxes.csv", "--method", "join"), "needs each box's tile"),
        (("tune", CANDIDATES, "truth.json"), "image ids do not match"),
        (("tune", "boxes.csv", "truth.json", "--thresholds", "low"), "takes numbers"),
        (("tune", "boxes.csv", "truth.json", "--thresholds", 50), ": thresholds must be from 0 to 1"),
        (("plot", "boxes.csv", "--region", "5000,0,5100,100"), "outside the shapes, which cover x "),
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


# What most formats can say: no crowds, and no class without objects.
PLAIN = TRUTH | {
    "annotations": [entry | {"iscrowd": 0} for entry in TRUTH["annotations"]],
    "categories": TRUTH["categories"][:3],
}
LABELS = {
    "boxes": nonmax.convert([entry["bbox"] for entry in TRUTH["annotations"]], "xywh", "xyxy"),
    "scores": np.ones(len(TRUTH["annotations"])),
    "classes": np.array([entry["category_id"] for entry in TRUTH["annotations"]]),
    "groups": np.array([entry["image_id"] for entry in TRUTH["annotations"]]),
}


def tuned(*arguments):
    return json.loads(succeeds("tune", *arguments, *QUICK, "--json").out)


def test_tune_pairs_by_file_name_where_the_id_is_only_its_stem(folder):
    stems = dict(zip(range(10, 34), np.roll(np.arange(10, 34), 5).tolist(), strict=True))
    images = [{"id": key, "file_name": f"{stem}.jpg"} for key, stem in stems.items()]
    (folder / "truth.json").write_text(json.dumps(PLAIN | {"images": images}))
    records = [
        {"image_id": stems[entry["image_id"]], "file_name": f"{stems[entry['image_id']]}.jpg", "score": 0.9}
        | {key: entry[key] for key in ("category_id", "bbox")}
        for entry in PLAIN["annotations"]
    ]
    (folder / "predictions.json").write_text(json.dumps(records))
    assert tuned("predictions.json", "truth.json")["best"]["map"] == 1


def yolo_labels(folder):
    for part in "labels", "images":
        (folder / part / "val").mkdir(parents=True)
    rows = np.column_stack(
        [LABELS["classes"], nonmax.convert(LABELS["boxes"] / [640, 700, 640, 700], "xyxy", "cxcywh")]
    )
    for image in range(10, 34):
        np.savetxt(f"labels/val/{image}.txt", rows[LABELS["groups"] == image], "%.12g")
        Image.new("1", (640, 700)).save(f"images/val/{image}.png")
    return "labels/val"


def csv_labels(folder):
    table_of(LABELS).drop("score").write_csv("labels.csv")
    return "labels.csv"


def geojson_labels(folder):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"image": image, "class": kind},
        }
        for image, kind, _, *box in table_of(LABELS).iter_rows()
    ]
    (folder / "labels.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return "labels.geojson"


@pytest.mark.parametrize("write", [yolo_labels, csv_labels, geojson_labels])
def test_labels_in_any_format_give_the_same_figures(write, folder):
    expected = tune(truth=PLAIN, **GIVEN, methods=["nms"], thresholds=[0.7]).best
    best = tuned("boxes.csv", write(folder))["best"]
    assert (best["map"], best["f1"]) == pytest.approx((expected.map, expected.f1))


def test_a_table_of_labels_may_mark_crowds():
    crowds = pl.Series("iscrowd", [entry["iscrowd"] for entry in TRUTH["annotations"]])
    table_of(LABELS).drop("score").with_columns(crowds).write_csv("labels.csv")
    assert tuned("boxes.csv", "labels.csv")["best"]["map"] == pytest.approx(
        tuned("boxes.csv", "truth.json")["best"]["map"]
    )


@pytest.mark.parametrize("box_format", ["xyzxyz", "cxcyczlwh_rad"])
@pytest.mark.parametrize(
    ("region", "found", "f1"),
    [([4, 4, 1], [4, 4, 10], 2 / 3), ([4, 4, 90], [5, 5, 1], 1)],  # 10% of its volume lies inside, or 64%
)
def test_an_ignored_box_in_3d_excuses_by_volume(box_format, region, found, f1):
    def row(size, at):
        low, high = np.array([at, 0, 0]), np.add([at, 0, 0], size)
        return ",".join(map(str, [*low, *high] if box_format == "xyzxyz" else [*(low + high) / 2, *size, 0]))

    columns = "a,b,c,d,e,f" + ",g" * (box_format != "xyzxyz")
    save("labels.csv", f"{columns},iscrowd\n{row([2, 2, 2], 50)},0\n{row(region, 0)},1\n")
    save("found.csv", f"{columns},score\n{row([2, 2, 2], 50)},0.5\n{row(found, 0)},0.9\n")
    options = "--box-format", box_format, "--box-columns", columns
    of_truth = (option.replace("--", "--truth-") for option in options)
    assert tuned("found.csv", "labels.csv", *options, *of_truth)["best"]["f1"] == pytest.approx(f1)


@pytest.mark.parametrize("name", ["truth.json.gz", "annotations"])
def test_cocos_labels_are_read_as_such_under_any_name(name, folder):
    data = json.dumps(TRUTH).encode()
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    assert tuned("boxes.csv", name) == tuned("boxes.csv", "truth.json")


KITTI = (
    "Car 0 0 0 10 10 50 50 2 2 4 0 1 9 0\nDontCare -1 -1 -10 100 10 300 90 -1 -1 -1 -1000 -1000 -1000 -10\n"
)


@pytest.mark.parametrize(
    ("labels", "kind", "options"),
    [
        ("1,1,10,10,40,40,1,1,0.8\n1,2,100,10,200,80,0,7,1\n", 1, ("--truth-format", "mot")),
        ("10,10,40,40,1,4,0,1\n100,10,200,80,0,0,0,0\n", 4, ("--truth-format", "visdrone")),
        (KITTI, "Car", ("--truth-box-columns", "left,top,right,bottom")),
        ("10 10 50 10 50 50 10 50 ship 0\n100 10 300 10 300 90 100 90 ship 1\n", "ship", ()),
    ],
    ids=["mot", "visdrone", "kitti", "dota"],
)
def test_a_detection_on_what_the_labels_ignore_is_neither_right_nor_wrong(labels, kind, options):
    """The best lies on the ignored row, the next on nothing, and the last on the object."""
    rows = [f"{kind},{x},10,{x + 40},50,{score}\n" for x, score in [(120, 0.9), (400, 0.8), (10, 0.7)]]
    result = tuned(
        save("a.csv", "class,x1,y1,x2,y2,score\n" + "".join(rows)), save("gt.txt", labels), *options
    )
    assert (result["objects"], result["best"]["map"], result["best"]["f1"]) == (1, 0.5, 2 / 3)


def test_kittis_labels_meet_cuboids_or_say_how_to_read_their_boxes():
    save("gt.txt", KITTI)
    assert tuned(save("a.txt", KITTI.splitlines()[0] + " 0.9\n"), "gt.txt")["best"]["map"] == 1
    flat = save("a.csv", "class,x1,y1,x2,y2,score\nCar,10,10,50,50,0.9\n")
    assert fails("tune", flat, "gt.txt").endswith("--truth-box-columns")


def test_a_listed_class_without_objects_is_not_left_out():
    save("labels/a.txt", "1 .2 .2 .2 .2\n"), save("labels/classes.txt", "cat\ndog\n")
    save("found/a.txt", "0 .7 .7 .2 .2 .9\n1 .2 .2 .2 .2 .8\n")
    assert tuned("found", "labels")["best"]["f1"] == 2 / 3


def test_an_empty_label_file_is_an_image_and_fractions_need_the_photos(folder):
    (folder / yolo_labels(folder) / "10.txt").write_text("")
    truth = PLAIN | {"annotations": [entry for entry in PLAIN["annotations"] if entry["image_id"] != 10]}
    expected = tune(truth=truth, **GIVEN, methods=["nms"], thresholds=[0.7]).best.map
    (folder / "images").rename("photos")
    assert "--photos" in fails("tune", "boxes.csv", "labels/val")
    assert tuned("boxes.csv", "labels/val", "--photos", "photos/val")["best"]["map"] == pytest.approx(
        expected
    )


@pytest.mark.parametrize("photos", [True, False])
def test_an_image_without_a_yolo_label_file_is_background(photos, folder):
    truth = PLAIN | {"annotations": [entry for entry in PLAIN["annotations"] if entry["image_id"] < 31]}
    expected = tune(truth=truth, **GIVEN, methods=["nms"], thresholds=[0.7])
    labels = folder / yolo_labels(folder)
    for image in 31, 32, 33:
        (labels / f"{image}.txt").unlink()
    if not photos:
        shutil.rmtree("images")
        table_of(GIVEN | {"boxes": GIVEN["boxes"] / [640, 700, 640, 700]}).write_csv("boxes.csv")
    result = tuned("boxes.csv", labels)
    assert (result["images"], result["best"]["map"], result["best"]["f1"]) == pytest.approx(
        (24, expected.best.map, expected.best.f1)
    )


def test_images_of_another_split_or_under_other_names_are_no_background(folder):
    labels, table = yolo_labels(folder), table_of(GIVEN)
    renamed = table.with_columns(pl.col("image_id") + 100)
    pl.concat([table, renamed]).write_csv("both.csv")
    assert tuned("both.csv", labels)["best"] == tuned("boxes.csv", labels)["best"]
    shutil.rmtree("images")
    mixed = pl.concat([table.filter(pl.col("image_id") < 15), renamed.filter(pl.col("image_id") >= 115)])
    mixed.with_columns(pl.col("x1", "x2") / 640, pl.col("y1", "y2") / 700).write_csv("mixed.csv")
    assert "image ids do not match: 19 of 24 labelled" in fails("tune", "mixed.csv", labels)


def test_a_row_of_labels_without_a_box_is_an_image_without_objects():
    found = save("a.csv", "image,x1,y1,x2,y2,score\na,0,0,9,9,0.9\nb,0,0,9,9,0.8\n")
    assert tuned(found, save("labels.csv", "image,x1,y1,x2,y2\na,,,,\nb,0,0,9,9\n"))["best"]["map"] == 0.5


def test_masks_of_their_tiles_size_are_shifted_joined_scored_and_drawn(folder):
    """The scene is larger than the tiles that have detections."""
    scene = np.zeros((100, 200), np.uint8)
    scene[10:30, 30:70] = 1

    def record(pixels, **fields):
        mask = coco_masks.encode(np.asfortranarray(pixels))
        mask = {"size": mask["size"], "counts": mask["counts"].decode()}
        return {"category_id": 1, "bbox": coco_masks.toBbox(mask).tolist(), "segmentation": mask, **fields}

    found = [record(scene[:50, x : x + 50], image_id=f"a_{x}_0_{x + 50}_50", score=0.9) for x in (0, 50)]
    truth = {"images": [{"id": "a"}], "categories": [{"id": 1}], "annotations": [record(scene, image_id="a")]}
    arguments = save("found.json", json.dumps(found)), "--shift"
    (joined,) = json.loads(succeeds("run", *arguments, "--method", "join").out)
    assert joined == record(scene[:50, :100], image_id="a", score=0.9)
    result = succeeds(
        "tune", *arguments, save("truth.json", json.dumps(truth)), "--methods", "join", "--json"
    )
    assert json.loads(result.out)["best"]["map"] == 1
    Image.fromarray(scene * 255).save("a.png")
    succeeds("plot", *arguments, "--method", "join")
    halves = [scene * (np.arange(200) < 50), scene * (np.arange(200) >= 50)]
    options = {"tiles": nonmax.tile_grid((50, 100), 50, 0), "classes": [1, 1], "row_names": [1, 2]}
    expected = before_after(halves, [0.9, 0.9], image="a.png", method="join", box_format="mask", **options)
    assert holds("nonmax-plot.png", expected)


def test_yolo_classes_take_their_names_from_a_list(folder):
    expected = tuned("boxes.csv", yolo_labels(folder))["best"]
    table_of(GIVEN | {"classes": [CATEGORIES[key] for key in GIVEN["classes"]]}).write_csv("named.csv")
    names = [CATEGORIES.get(key, f"other {key}") for key in range(8)]
    assert "--names" in fails("tune", "named.csv", "labels/val")
    assert tuned("named.csv", "labels/val", "--names", ",".join(names))["best"] == expected
    (folder / "labels/val/classes.txt").write_text("\n".join(names))
    assert tuned("named.csv", "labels/val")["best"] == expected


def test_dotas_results_meet_its_labels(folder):
    ships = "0 10 10 0 60 50 50 60", "200 0 260 0 260 20 200 20"
    for name in "results", "labelTxt":
        (folder / name).mkdir()
    (folder / "labelTxt/P1.txt").write_text(f"gsd:0.1\n{ships[0]} ship 0\n{ships[1]} small-vehicle 0\n")
    (folder / "results/Task1_ship.txt").write_text("P1 0.9 50 0 60 10 10 60 0 50\n")  # the same bounds
    (folder / "results/Task1_small-vehicle.txt").write_text(f"P1 0.9 {ships[1]}\n")
    assert tuned("results", "labelTxt")["best"]["map"] == 0.5
    assert tuned("results", shutil.copytree("results", "others"), "labelTxt")["best"]["map"] == 0.5


def test_plot_and_explain_take_points(folder):
    (folder / "points.csv").write_text("x,y,score\n0,0,0.9\n3,4,0.8\n30,4,0.7\n")
    assert "removed by line 2" in succeeds("explain", "points.csv", "--radius", 5).out
    succeeds("plot", "points.csv", "--radius", 5)
    expected = before_after([[0, 0], [3, 4], [30, 4]], [0.9, 0.8, 0.7], box_format="point", radius=5)
    assert holds("nonmax-plot.png", expected)


def test_a_question_about_the_labels_names_their_own_option():
    table_of(LABELS).drop("score").rename({"x1": "x", "y1": "y", "x2": "w", "y2": "h"}).write_csv(
        "labels.csv"
    )
    assert "--truth-box-format" in fails("tune", "boxes.csv", "labels.csv")


def write_models(spreads):
    given = two_models(spreads, neighbours=0.8)
    for model, name in enumerate(["a.csv", "b.csv"]):
        table_of(given).filter(given["models"] == model).write_csv(name)
    return "a.csv", "b.csv"


def write_tiles(named):
    """With columns for the tiles, or in each tile's own coordinates under DOTA's names."""
    given = tiled(neighbours=0.8)
    table = table_of(given)
    if named:
        origins = given["tiles"][:, :2]
        names = [f"{image}__1__{x:g}___{y:g}" for image, (x, y) in zip(given["groups"], origins, strict=True)]
        table = table_of(given | {"boxes": given["boxes"] - np.tile(origins, 2), "groups": names})[:, :7]
    table.write_csv("tiles.csv")
    return "tiles.csv", *["--shift", "--tile-size", 256] * named


@pytest.mark.parametrize(
    ("write", "how", "start"),
    [
        (write_models, [0.05, 0.05], "nonmax run a.csv b.csv --method fuse"),
        (write_models, [0.15, 0.01], "nonmax run b.csv --iou"),
        (write_tiles, False, "nonmax run tiles.csv --method join"),
        (write_tiles, True, "nonmax run tiles.csv --shift --tile-size 256.0 --method join"),
    ],
)
def test_the_command_for_tiles_or_models_earns_the_printed_map(write, how, start):
    sweep = "--thresholds", 0.7, "--methods", "fuse" if write is write_models else "stitch,join"
    lines = succeeds("tune", *write(how), "truth.json", *sweep).out.splitlines()
    assert lines[-2].startswith(start)
    succeeds(*shlex.split(lines[-2])[1:], "-o", "kept.csv")
    kept = pl.read_csv("kept.csv").to_numpy()
    mean_ap = pycocotools(TRUTH, kept[:, 3:7], kept[:, 2], kept[:, 1], kept[:, 0])[0]
    assert next(line for line in lines[1:] if line.endswith("best")).split()[3] == f"{mean_ap:.4f}"


@pytest.mark.parametrize("name", ["{0}__1__{1:g}___{2:g}", "{0}_{1:g}_{2:g}_{3:g}_{4:g}"])
@pytest.mark.parametrize("method", ["nms", "merge-weighted"])
def test_the_command_takes_tiles_that_hold_the_scenes_coordinates_by_scene(name, method):
    given = tiled(neighbours=0.8)
    names = [name.format(image, *tile) for image, tile in zip(given["groups"], given["tiles"], strict=True)]
    table_of(given | {"groups": names})[:, :7].write_csv("tiles.csv")
    sweep = (
        "--methods",
        method,
        "--thresholds",
        0.7,
        "--baseline",
        0.95,
        *["--tile-size", 256] * ("__" in name),
    )
    lines = succeeds("tune", "tiles.csv", "truth.json", *sweep).out.splitlines()
    succeeds(*shlex.split(lines[-2])[1:], "-o", "kept.csv")
    kept = pl.read_csv("kept.csv").with_columns(pl.col("image_id").cast(str).str.head(2).cast(int)).to_numpy()
    mean_ap = pycocotools(TRUTH, kept[:, 3:7], kept[:, 2], kept[:, 1], kept[:, 0])[0]
    assert next(line for line in lines[1:] if line.endswith("best")).split()[3] == f"{mean_ap:.4f}"


@pytest.mark.parametrize("frame", ["", "frame,"])
def test_the_command_pools_inputs_that_name_no_image(frame):
    labels = "x1,y1,x2,y2\n" + "".join(
        f"{x},{y},{x + 9},{y + 9}\n" for x in (0, 50) for y in range(0, 2000, 20)
    )
    for name, x in ("a.csv", 0), ("b.csv", 50):
        rows = "".join("1," * bool(frame) + f"{x},{y},{x + 9},{y + 9},0.9\n" for y in range(0, 2000, 20))
        save(name, f"{frame}x1,y1,x2,y2,score\n{rows}")
    lines = succeeds("tune", "a.csv", "b.csv", save("labels.csv", labels), *QUICK).out.splitlines()
    assert "kept 200 of 200" in succeeds(*shlex.split(lines[-2])[1:]).err


def test_no_command_is_offered_for_one_model_of_a_column():
    given = two_models([0.15, 0.01], neighbours=0.8)
    table_of(given).with_columns(model=given["models"]).write_csv("both.csv")
    lines = succeeds("tune", "both.csv", "truth.json", *QUICK).out.splitlines()
    assert lines[-2].startswith("# with only the rows of model 1 in FILE: nonmax run FILE --iou")


def test_a_method_that_is_not_for_the_shape_is_named():
    save("a.csv", 'wkt,score\n"POLYGON ((0 0, 9 0, 0 9, 0 0))",0.9\n')
    for arguments in ("explain", "a.csv", "--method"), ("tune", "a.csv", "a.csv", "--methods"):
        assert "is not for the shape polygon" in fails(*arguments, "merge-weighted")


def test_tiles_that_are_labelled_one_by_one_stay_apart():
    write_tiles(named=True)
    pl.read_csv("tiles.csv").group_by("image_id").head(1).drop("score").write_csv("labels.csv")
    assert "join" not in succeeds("tune", "tiles.csv", "labels.csv", "--thresholds", 0.5).out
    assert "--shift" in fails("tune", "tiles.csv", "truth.json")


def test_the_score_threshold_of_fusion_is_for_the_fused_scores():
    arguments = *write_models([0.12, 0.12]), "truth.json", "--methods", "fuse", "--objective", "f1"
    lines = succeeds("tune", *arguments, "--thresholds", 0.4, "--baseline", 0.05).out.splitlines()
    fusing, dropping = (shlex.split(command)[1:] for command in lines[-2].split(" && "))
    succeeds(*fusing), succeeds(*dropping, "-o", "kept.csv")
    kept = pl.read_csv("kept.csv").to_numpy()
    f1 = pycocotools(TRUTH, kept[:, 3:], kept[:, 2], kept[:, 1], kept[:, 0])[2](0)
    assert next(line for line in lines if line.endswith(" best")).split()[5] == f"{f1:.4f}"


@pytest.mark.parametrize(
    ("method", "inputs", "words"),
    [
        ("soft", lambda: ["boxes.csv"], "decayed, most by line "),
        ("merge", lambda: ["boxes.csv"], "merged into line "),
        ("fuse", lambda: write_models([0.05, 0.05]), " of a.csv, which it overlaps"),
        ("join", lambda: write_tiles(True), "joined with line "),
        ("stitch", lambda: write_tiles(False), "joined with line "),
    ],
)
def test_explain_and_plot_follow_the_method_of_run(method, inputs, words):
    arguments = *inputs(), "--method", method, "--score", 0.1
    verdicts = succeeds("explain", *arguments).out
    assert words in verdicts
    assert verdicts.count("kept:") == succeeds("run", *arguments).out.count("\n") - 1
    one = succeeds("explain", *arguments, "--image", 11).out.splitlines()
    assert {*map(tuple, map(str.split, one))} < {*map(tuple, map(str.split, verdicts.splitlines()))}
    assert "a box's number is" in succeeds("plot", *arguments, "--image", 11, "--size", 200).err


def test_explain_keeps_the_columns_of_several_inputs_apart():
    header = succeeds("explain", *write_models([0.05, 0.05])).out.splitlines()[0]
    assert header.split() == ["input", "line", "image_id", "category_id", "score", "verdict"]


def test_plot_places_map_coordinates_or_says_why_not(folder):
    (folder / "trees.csv").write_text("xmin,ymin,xmax,ymax,score\n500010,3999950,500050,3999990,0.9\n")
    arguments = "plot", "trees.csv", "--photo", SAMPLE / "coffee.jpg"
    assert re.search("nothing would show.*--extent", fails(*arguments))
    succeeds(
        *arguments, "--extent", "500000,4000000,500600,3999600", "--region", "500000,3999900,500100,4000000"
    )
    expected = before_after([[10, 10, 50, 50]], [0.9], image=SAMPLE / "coffee.jpg", region=[0, 0, 100, 100])
    with Image.open("nonmax-plot.png") as picture:
        assert np.abs(np.subtract(picture, expected, dtype=int)).max() <= 2
