import copy
import json
from functools import cache

import numpy as np
import pytest
from labelled import CATEGORIES, labelled_scene, pycocotools
from scenes import real_candidates

import nonmax
from nonmax.tuning import tune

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


def pasted(call):
    """What a user gets who runs the printed call on each image."""
    parts = []
    for image in np.unique(GIVEN["groups"]):
        names = {name: column[GIVEN["groups"] == image] for name, column in GIVEN.items()}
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
    assert "Too few" in str(result)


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
        ({"groups": None}, "image of each box"),
        ({"classes": POSITIONS}, "category ids do not match.*category_ids='sorted'"),
        ({"classes": GIVEN["classes"] + 100}, "category ids do not match.*other classes"),
        ({"classes": None}, "no classes, but the truth has 3"),
        ({"boxes": GIVEN["boxes"] + 5000}, "no predicted box lies on any"),
        ({"boxes": GIVEN["boxes"][:, [2, 3, 0, 1]]}, "row 0"),
        ({name: column[:0] for name, column in GIVEN.items()}, "no predictions"),
        ({"box_format": "cxcywh_deg"}, "upright"),
        ({"methods": ["best"]}, "methods must be among"),
        ({"thresholds": [50]}, "iou_threshold"),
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
