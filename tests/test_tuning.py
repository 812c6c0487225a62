import copy
import itertools
import json
from collections import Counter
from functools import cache

import numpy as np
import pytest
import shapely
from labelled import CATEGORIES, labelled_scene, large_scene, pycocotools, tiled, two_models
from pycocotools import mask as coco_masks
from scenes import real_candidates

import nonmax
from nonmax.tuning import truth_from, tune

GIVEN, TRUTH = labelled_scene()
QUICK = {"methods": ["nms"], "thresholds": [0.7]}
METHODS = ["nms", "agnostic", "diou", "ios", "soft", "soft-linear", "soft-matrix", "merge-weighted"]
POSITIONS = np.searchsorted(list(CATEGORIES), GIVEN["classes"])


def quick(truth=TRUTH, **changes):
    return tune(truth=truth, **GIVEN | QUICK | changes)


def figures(result):
    return np.array([(trial.map, trial.ap50, trial.f1) for trial in result.trials])


@cache
def full_sweep(objective):
    return tune(truth=TRUTH, **GIVEN, thresholds=[0.4], sigmas=[0.4], objective=objective)


def pasted(call, given=GIVEN):
    """What a user gets who runs the printed call on each image."""
    parts = []
    for image in np.unique(given["groups"]):
        names = {name: column[given["groups"] == image] for name, column in given.items()}
        exec(call, {"nonmax": nonmax}, names)
        if merged := names.get("detections"):
            parts.append((merged.boxes, merged.scores, merged.classes, np.full(len(merged), image)))
        elif (keep := names.get("keep")) is not None:
            scores = names.get("new_scores", names["scores"][keep])
            parts.append((names["boxes"][keep], scores, names["classes"][keep], names["groups"][keep]))
    return map(np.concatenate, zip(*parts, strict=True))


@pytest.mark.parametrize("method", METHODS)
def test_the_printed_call_earns_the_printed_ap_from_pycocotools(method):
    trial = next(trial for trial in full_sweep("map").trials if trial.method == method)
    mean_ap, ap50, _ = pycocotools(TRUTH, *pasted(trial.call))
    assert (trial.map, trial.ap50) == pytest.approx((mean_ap, ap50), abs=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_the_printed_call_earns_the_printed_f1(method):
    trial = next(trial for trial in full_sweep("f1").trials if trial.method == method)
    assert trial.f1 == pytest.approx(pycocotools(TRUTH, *pasted(trial.call))[2](-1))


def test_no_score_threshold_gives_a_better_f1():
    trial = full_sweep("map").baseline
    f1 = pycocotools(TRUTH, *pasted(trial.call))[2]
    assert trial.f1 == pytest.approx(max(map(f1, GIVEN["scores"])))
    assert trial.f1 == pytest.approx(f1(trial.score_threshold))


@pytest.mark.parametrize("objective", ["map", "ap50", "f1"])
def test_overlapping_objects_call_for_a_higher_threshold(objective):
    given, truth = labelled_scene(images=60, neighbours=0.8)
    result = tune(truth=truth, **given, methods=["nms"], objective=objective)
    assert result.best.value > 0.5
    assert result.gain > result.noise > 0
    assert result.recommended is result.best
    assert "more than the noise" in str(result)
    assert str(result).endswith(result.best.call)


def test_a_gain_that_rests_on_one_image_is_noise():
    images = [{"id": k} for k in range(30)]
    objects = [(k, 0) for k in range(30)] + [(0, 25)]
    annotations = [{"image_id": k, "category_id": 1, "bbox": [x, 0, 100, 100]} for k, x in objects]
    truth = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    boxes, groups = [[x, 0, x + 100, 100] for _, x in objects], [k for k, _ in objects]
    result = tune(boxes, np.linspace(1, 0.01, 31), truth, groups=groups, **QUICK)
    assert result.best.value == 0.7
    assert 0 < result.gain < result.noise
    assert result.recommended is result.baseline
    assert "within the noise" in str(result)


def test_the_noise_is_how_much_the_gain_varies_among_fresh_sets_of_images():
    scenes = [labelled_scene(images=30, neighbours=0.8, seed=seed) for seed in range(30)]
    results = [tune(truth=truth, **given, **QUICK) for given, truth in scenes]
    spread = np.std([result.gain for result in results], ddof=1)
    assert np.mean([result.noise for result in results]) == pytest.approx(1.96 * spread, rel=0.35)


def test_few_images_give_no_verdict():
    given, truth = labelled_scene(images=4, neighbours=1.0)
    result = tune(truth=truth, **given, **QUICK)
    assert result.noise is None
    assert result.recommended is result.baseline
    assert "Too few labels" in str(result)


def test_the_baseline_is_always_tried():
    result = quick(methods=["soft"], sigmas=[0.5], baseline=0.45)
    assert [(trial.method, trial.value) for trial in result.trials] == [("nms", 0.45), ("soft", 0.5)]


@pytest.mark.parametrize("earlier", [None, 0.45, 0.7])
def test_real_predictions_that_went_through_nms_are_noticed(earlier):
    boxes, scores, classes, groups = (
        real_candidates()[key][:20000] for key in ("boxes", "scores", "classes", "image_ids")
    )
    best = scores.argmax()
    label = {"image_id": int(groups[best]), "category_id": int(classes[best])}
    truth = {
        "images": [{"id": image} for image in np.unique(groups).tolist()],
        "categories": [{"id": k} for k in range(80)],
        "annotations": [{"bbox": nonmax.convert(boxes, "xyxy", "xywh")[best].tolist(), **label}],
    }
    rows = (
        slice(None) if earlier is None else nonmax.nms(boxes, scores, earlier, classes=classes, groups=groups)
    )
    result = tune(
        boxes[rows].round(1), scores[rows], truth, classes=classes[rows], groups=groups[rows], **QUICK
    )
    assert len(result.warnings) == (earlier is not None)
    assert all("through NMS already" in text and f"more than {earlier}," in text for text in result.warnings)


def test_a_high_score_floor_is_noticed():
    assert "No score is under 0.25" in quick(scores=GIVEN["scores"] / 2 + 0.249).warnings[0]


def test_a_crowd_is_not_cut_off_at_a_hundred():
    boxes = [[20 * k, 0, 10, 10] for k in range(140)]
    annotations = [{"image_id": "a", "category_id": 0, "bbox": box} for box in boxes]
    truth = {"images": [{"id": "a"}], "categories": [{"id": 0}], "annotations": annotations}
    result = tune(boxes, np.linspace(0, 1, 140), truth, groups=["a"] * 140, box_format="xywh", **QUICK)
    assert result.baseline.map == pytest.approx(1)
    assert "crowded" in result.warnings[-1]
    assert result.baseline.call == 'keep = nonmax.nms(boxes, scores, iou_threshold=0.5, box_format="xywh")'


@pytest.mark.parametrize(
    "changes",
    [
        {"groups": [f"{k:06}" for k in GIVEN["groups"]]},
        {"groups": GIVEN["groups"].astype(float)},
        {"groups": [f"photo_{k}" for k in GIVEN["groups"]]},
        {"groups": [f"C:\\data\\photo_{k}.png" for k in GIVEN["groups"]]},
        {"classes": [CATEGORIES[k].upper() for k in GIVEN["classes"]]},
        {"classes": POSITIONS, "category_ids": "sorted"},
        {"classes": 3 - POSITIONS, "category_ids": [8, "train", 3, 1]},
        {"boxes": GIVEN["boxes"] / [640, 700, 640, 700]},
        {"boxes": GIVEN["boxes"][:, [1, 0, 3, 2]], "box_format": "yxyx"},
    ],
)
def test_other_spellings_give_the_same_figures(changes):
    assert figures(quick(**changes)) == pytest.approx(figures(quick()))


def test_tensors_give_the_same_figures():
    import torch

    tensors = {name: torch.from_numpy(column) for name, column in GIVEN.items()}
    assert quick(**tensors).to_dict() == quick().to_dict()


def test_negative_scores_leave_out_the_methods_that_multiply():
    result = quick(scores=GIVEN["scores"] - 5, methods=None)
    assert {trial.method for trial in result.trials} == {"nms", "agnostic", "diou", "ios"}
    assert result.baseline.map == quick().baseline.map


def test_strangers_and_images_without_predictions_are_named():
    result = quick(
        groups=np.where(GIVEN["groups"] == 10, 999, GIVEN["groups"]),
        classes=np.where(GIVEN["classes"] == 8, 55, GIVEN["classes"]),
    )
    assert [text[text.index("(") : text.index(")") + 1] for text in result.warnings] == [
        "(999)",
        "(10)",
        "(55)",
    ]
    assert result.baseline.map < quick().baseline.map


def test_ids_that_all_exist_but_are_off_by_one_are_refused():
    truth = copy.deepcopy(TRUTH)
    truth["categories"] = [
        {"id": k, "name": f"c{k}"} for k in range(5)
    ]  # 0 is a parent category, as Roboflow has
    for entry in truth["annotations"]:
        entry["category_id"] = list(CATEGORIES).index(entry["category_id"]) + 1
    with pytest.raises(ValueError, match=r"category_ids=\[1, 2, 3, 4\]"):
        quick(truth, classes=POSITIONS)
    assert figures(quick(truth, classes=POSITIONS, category_ids=[1, 2, 3, 4])) == pytest.approx(
        figures(quick())
    )


def with_annotation(**changes):
    return TRUTH | {"annotations": [TRUTH["annotations"][0] | {"iscrowd": 0} | changes]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": GIVEN["groups"] + 1000}, "image ids do not match: the predictions have 1010, "),
        (
            {"groups": [f"{k % 2}/photo_{image}.jpg" for k, image in enumerate(GIVEN["groups"])]},
            "all stand for image",
        ),
        ({"groups": None}, "do not say which each box is in"),
        ({"classes": POSITIONS}, "category ids do not match.*category_ids='sorted'"),
        ({"classes": GIVEN["classes"] + 100}, "category ids do not match.*other classes"),
        ({"classes": None}, "no classes, but the truth has 3"),
        ({"boxes": GIVEN["boxes"] + 5000}, "no predicted box lies on any.*predictions cover x 50"),
        ({"boxes": GIVEN["boxes"][:, [2, 3, 0, 1]]}, "row 0"),
        ({name: column[:0] for name, column in GIVEN.items()}, "no predictions"),
        ({"methods": ["join"]}, "needs each box's tile"),
        ({"methods": ["fuse"]}, "two models"),
        ({"tiles": [[0, 0, 9, 9]]}, "tiles must have shape"),
        ({"methods": ["best"]}, "methods must be among"),
        ({"thresholds": [50]}, "^thresholds must be"),
        ({"baseline": 50}, "^baseline must be"),
        ({"methods": ["soft"], "sigmas": [-1]}, "^sigmas must be"),
        ({"objective": "mAP50"}, "objective must be"),
        ({"category_ids": "coco"}, "category_ids must be"),
        ({"truth": []}, "a list, as predictions are"),
        ({"truth": TRUTH | {"annotations": []}}, "no labelled objects"),
        ({"truth": TRUTH | {"images": [{}]}}, r"images\[0\] has no id"),
        ({"truth": with_annotation(bbox=[1, 2, 3])}, r"annotations\[0\] needs"),
        ({"truth": with_annotation(bbox=[1, 2, -3, 4])}, "not x, y, width, height"),
        ({"truth": with_annotation(image_id=5)}, "image_id 5, not among the images"),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        quick(**changes)


def test_the_result_is_plain_json():
    content = json.loads(json.dumps(full_sweep("map").to_dict(), allow_nan=False))
    assert content["best"]["map"] == max(trial["map"] for trial in content["trials"])


def test_the_chart_has_a_colour_for_each_method():
    from PIL import ImageColor

    from nonmax.plot._canvas import PALETTE

    colours = {colour for _, colour in full_sweep("f1").plot().getcolors(10**6)}
    assert set(map(ImageColor.getrgb, PALETTE)) <= colours


def renamed(names):
    return TRUTH | {
        "images": [image | {"file_name": name} for image, name in zip(TRUTH["images"], names, strict=True)]
    }


def test_numbers_that_are_file_names_are_not_taken_for_ids():
    stems = np.roll(np.arange(10, 34), 5)
    truth = renamed(f"{stem:04}.jpg" for stem in stems)
    by_name = quick(truth, groups=stems[GIVEN["groups"] - 10])
    assert figures(by_name) == pytest.approx(figures(quick()))
    assert "disagree on 24 images" in by_name.warnings[0]
    assert quick(truth).to_dict() == quick().to_dict()


def test_ids_that_mean_other_images_are_refused():
    given, truth = labelled_scene(images=200)
    with pytest.raises(ValueError, match="no better than another image's"):
        tune(truth=truth, **given | QUICK | {"groups": (given["groups"] + 77) % 200 + 10})


@pytest.mark.parametrize("objective", ["map", "f1", "count"])
def test_one_large_scene_is_judged_by_its_blocks(objective):
    boxes, scores, labelled = large_scene()
    result = tune(boxes, scores, truth_from(labelled), **QUICK, objective=objective)
    assert result.recommended.value == 0.7
    assert result.gain > 3 * result.noise > 0
    assert f"more than the noise of {result.blocks} blocks of 1 image " in str(result)


def test_a_scene_that_is_labelled_in_part_is_noticed():
    boxes, scores, labelled = large_scene()
    whole, part = (
        tune(boxes, scores, truth_from(labelled[labelled[:, 0] < x]), **QUICK) for x in (6000, 2500)
    )
    assert "outside the labelled area" in str(part) and "outside" not in str(whole)


def test_the_noise_of_blocks_is_how_much_the_gain_varies_among_fresh_scenes():
    scenes = (large_scene(seed, 400) for seed in range(30))
    results = [tune(boxes, scores, truth_from(on), **QUICK, objective="f1") for boxes, scores, on in scenes]
    spread = np.std([result.gain for result in results], ddof=1)
    assert np.mean([result.noise for result in results]) == pytest.approx(1.96 * spread, rel=0.35)


def test_the_count_error_is_the_least_that_any_score_threshold_gives():
    truth = TRUTH | {"annotations": [entry | {"iscrowd": 0} for entry in TRUTH["annotations"]]}
    wanted = Counter((entry["image_id"], entry["category_id"]) for entry in truth["annotations"])

    def error(scores, classes, groups, lowest=0):
        found = Counter(zip(groups[scores >= lowest], classes[scores >= lowest], strict=True))
        return ((found - wanted).total() + (wanted - found).total()) / wanted.total()

    result = quick(truth, objective="count", methods=["nms", "soft", "merge-weighted"], sigmas=[0.1])
    for trial in result.trials:
        _, *columns = pasted(trial.call)
        assert (trial.count_error, trial.count) == pytest.approx((error(*columns), len(columns[0])))
    _, *columns = pasted(quick(truth).baseline.call)
    assert result.baseline.count_error == pytest.approx(min(error(*columns, low) for low in GIVEN["scores"]))
    assert result.best.count_error == min(trial.count_error for trial in result.trials)
    assert "count error" in result.table()


@pytest.mark.parametrize("objective", ["map", "f1"])
@pytest.mark.parametrize(("given", "winner"), [(tiled(), "join"), (two_models([0.05, 0.05]), "fuse")])
def test_tiles_and_models_bring_their_methods(given, winner, objective):
    result = tune(truth=TRUTH, **given, thresholds=[0.5], sigmas=[], objective=objective)
    assert ("stitch" in {trial.method for trial in result.trials}) == (winner == "join")
    trial = max((t for t in result.trials if t.method == winner), key=lambda t: getattr(t, objective))
    mean_ap, _, f1 = pycocotools(TRUTH, *pasted(trial.call, given))
    assert getattr(trial, objective) == pytest.approx(mean_ap if objective == "map" else f1(-1))
    assert objective == "f1" or trial.map == result.recommended.map > result.baseline.map


def test_a_poor_model_is_weighed_down_and_the_baseline_is_the_good_one_alone():
    given = two_models([0.15, 0.02])
    result = tune(truth=TRUTH, **given, methods=["nms", "fuse"], thresholds=[0.5])
    good = {name: column[given["models"] == 1] for name, column in given.items()}
    assert result.baseline.model == 1
    assert result.baseline.map == pytest.approx(pycocotools(TRUTH, *pasted(result.baseline.call, good))[0])
    first, *others = (trial for trial in result.trials if trial.method == "fuse" and trial.conf_type == "avg")
    assert first.weights == [1, 1]
    assert first.map < result.baseline.map
    assert max(others, key=lambda trial: trial.map).weights[1] > 2
    assert all(text in result.table() for text in ("0 alone", "1 alone, baseline", "weights 1:1, avg"))


def diamonds(boxes):
    x1, y1, x2, y2 = np.transpose(boxes)
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return np.stack([x, y1, x2, y, x, y2, x1, y], 1)


def test_masks_earn_the_figures_of_pycocotools():
    given, truth = labelled_scene(images=10)
    truth = copy.deepcopy(truth)
    for entry in truth["annotations"]:
        rings = diamonds(nonmax.convert([entry["bbox"]], "xywh", "xyxy")).tolist()
        entry["segmentation"] = coco_masks.frPyObjects(rings, 700, 640)[0] if entry["iscrowd"] else rings
    given = given | {"boxes": np.array(coco_masks.frPyObjects(diamonds(given["boxes"]).tolist(), 700, 640))}
    result = tune(truth=truth, **given, **QUICK, box_format="mask")
    for trial in result.trials:
        mean_ap, ap50, f1 = pycocotools(truth, *pasted(trial.call, given))
        assert (trial.map, trial.ap50, trial.f1) == pytest.approx((mean_ap, ap50, f1(trial.score_threshold)))
    outlines = {"boxes": diamonds(labelled_scene(images=10)[0]["boxes"]), "box_format": "xyxyxyxy"}
    assert figures(tune(truth=truth, **given | outlines, **QUICK)) == pytest.approx(figures(result), abs=0.02)
    with pytest.raises(ValueError, match=r"mask of size \[350, 320\]"):
        small = np.zeros((1, 350, 320), bool)
        tune(small, [1], truth, groups=[10], classes=[1], box_format="mask")


SHIPS = np.array([[100, 100, 200, 20, 45], [400, 100, 200, 20, 45]])
CROSSWISE = SHIPS * [1, 1, 1, 1, -1]  # the same bounds, but another shape


def as_format(rotated, box_format):
    corners = nonmax.convert(rotated, "cxcywh_deg", "xyxyxyxy")
    if box_format == "mask":
        return shapely.contains_xy(
            as_format(rotated, "polygon")[:, None, None], *np.mgrid[:200, :500][::-1] + 0.5
        )
    if box_format == "cxcyczlwh_rad":
        return np.insert(nonmax.convert(rotated, "cxcywh_deg", "cxcywh_rad"), [2, 4], [0, 2], axis=1)
    if box_format == "polygon":
        return shapely.polygons(corners.reshape(-1, 4, 2))
    return nonmax.convert(rotated, "cxcywh_deg", box_format)


@pytest.mark.parametrize(
    ("predicted", "labelled"),
    [
        *itertools.product(["cxcywh_deg", "xyxyxyxy", "polygon"], ["cxcywh_rad", "polygon", "mask"]),
        ("mask", "mask"),
        ("mask", "polygon"),
        ("cxcyczlwh_rad", "cxcyczlwh_rad"),
    ],
)
def test_shapes_are_scored_by_their_own_overlap(predicted, labelled):
    truth = truth_from(as_format(SHIPS, labelled), box_format=labelled)
    boxes = as_format(np.array([SHIPS[0], CROSSWISE[1]]), predicted)
    result = tune(boxes, [0.9, 0.8], truth, box_format=predicted, thresholds=[0.5], sigmas=[0.5])
    assert [trial.ap50 for trial in result.trials] == pytest.approx([51 / 101] * len(result.trials))


@pytest.mark.parametrize("box_format", ["polygon", "mask"])
def test_the_pieces_of_a_shape_are_scored_as_one_once_joined(box_format):
    tiles, ship = (
        np.array([[0, 0, 115, 200], [85, 0, 500, 200]]),
        as_format(SHIPS[:1] * [1, 1, 1, 3, 1], "polygon"),
    )
    pieces = ship & shapely.box(*tiles.T)
    if box_format == "mask":
        pieces = shapely.contains_xy(pieces[:, None, None], *np.mgrid[:200, :500][::-1] + 0.5)
    truth = truth_from(ship, box_format="polygon")
    result = tune(pieces, [0.9, 0.8], truth, tiles=tiles, box_format=box_format, thresholds=[0.5], sigmas=[])
    assert (result.best.method, result.best.map) == ("join", 1)
    assert result.baseline.map < 0.5


def test_boxes_are_scored_on_the_boxes_around_other_labels():
    result = tune(as_format(SHIPS, "xyxy"), [1, 0.01], truth_from(SHIPS, box_format="cxcywh_deg"), **QUICK)
    assert result.baseline.map == 1
    assert "the box around each label" in result.warnings[0]


def test_intervals_meet_only_intervals():
    truth = truth_from([[0, 1], [5, 9]], box_format="interval")
    assert tune([[0, 1], [7.5, 9]], [0.9, 0.8], truth, box_format="interval").baseline.ap50 == pytest.approx(
        51 / 101
    )
    with pytest.raises(ValueError, match="are xyxy, but the truth is interval"):
        tune([[0, 0, 1, 1]], [0.9], truth)


def test_masks_of_every_form_are_scored_alike():
    masks = np.zeros((4, 20, 30), bool)
    for number, mask in enumerate(masks):
        mask[2:9, 7 * number : 7 * number + 6] = True
    encoded = coco_masks.encode(np.asfortranarray(masks[0], np.uint8))
    mixed = [encoded, masks[1] * 255, masks[2][None], masks[3].tolist()]
    for labels, found in (masks, mixed), (mixed, masks):
        truth = truth_from(labels, box_format="mask")
        assert tune(found, [0.9, 0.8, 0.7, 0.6], truth, box_format="mask", methods=["nms"]).best.map == 1
