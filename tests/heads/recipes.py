"""Run a recipe of docs/recipes.md against its library. Each patches it, so needs its own process."""

import re
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import nonmax

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
PHOTO = Image.open(Path(nonmax.__file__).parent / "sample" / "astronaut.jpg").resize((160, 160))


def follow(heading):
    (block,) = re.findall(rf"^## {heading}\n.*?^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.M | re.S)
    exec(block, names := {})
    return names


def counted(module, name):
    """The calls that nonmax gets from now on."""
    calls, function = [], getattr(module, name)
    setattr(module, name, lambda *given, **options: calls.append(1) or function(*given, **options))
    return calls


def untrained(name):
    """A model whose scores vary from cell to cell, as a trained one's do."""
    from ultralytics import YOLO

    torch.manual_seed(0)
    model = YOLO(name)
    for module in model.model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        for branch in model.model.model[-1].cv2:  # boxes that fit the photo
            branch[-1].bias.copy_(-torch.arange(16.0).repeat(4))
        model.model.train()(torch.tensor(np.array(PHOTO)).permute(2, 0, 1)[None] / 255)
    return model


def dataset(model):
    """Two photos, labelled with some of the model's own detections."""
    for folder in "images", "labels":
        Path(folder).mkdir()
    for name, photo in ("a", PHOTO), ("b", PHOTO.rotate(180)):
        photo.save(f"images/{name}.png")
        boxes = model.predict(photo, conf=0.001, imgsz=160)[0].boxes[:40:4]
        np.savetxt(f"labels/{name}.txt", torch.column_stack([boxes.cls, boxes.xywhn]), "%g")
    Path("data.yaml").write_text(f"path: {Path.cwd()}\ntrain: images\nval: images\nnc: 80\n")
    return "data.yaml"


def ultralytics():
    from ultralytics.data import utils

    utils.check_font = lambda *_: None  # it would download one
    models = [untrained(f"yolov8n{task}.yaml") for task in ("", "-seg", "-pose")]
    data = dataset(models[0])

    def run():
        results = [model.predict(PHOTO, conf=0.001, imgsz=160, max_det=20)[0] for model in models]
        assert all(map(len, results))
        metrics = models[0].val(data=data, imgsz=160, rect=False, plots=False, workers=0, max_det=50).box
        assert metrics.map > 0
        return (
            [result.boxes.data for result in results],
            results[1].masks.data,
            results[2].keypoints.data,
            metrics.map,
        )

    wanted, calls = run(), counted(nonmax, "postprocess")
    follow("Ultralytics")
    torch.testing.assert_close(run(), wanted)
    assert len(calls) >= 4


def torchvision():
    from torchvision.models import detection

    from nonmax.compat import torchvision as drop_ins

    torch.manual_seed(0)
    small = {
        "weights_backbone": None,
        "num_classes": 4,
        "min_size": 128,
        "max_size": 160,
        "box_score_thresh": 0,
    }
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(**small).double()
    images = [torch.tensor(np.array(PHOTO)).permute(2, 0, 1).double() / 255]
    with torch.no_grad():
        for module in model.modules():
            module.momentum = 1.0
        model.backbone.train()(model.transform(images)[0].tensors)
        wanted, calls = model.eval()(images), counted(drop_ins, "strict_nms")
        follow("torchvision")
        torch.testing.assert_close(model(images), wanted)
    assert len(calls) >= 2
    assert len(wanted[0]["boxes"]) > 3


def supervision():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from naive_heads import as_yolov8

    recipe, rng = follow("supervision"), np.random.default_rng(0)
    planes = np.hstack([as_yolov8()[2:], np.float32(rng.normal(1, 1, (1, 2, 3549)))])
    prototypes = np.float32(rng.normal(1, 1, (1, 2, 13, 13)))
    for output, layout in (planes[:, :84], "yolov8"), ([planes, prototypes], "yolov8_seg"):
        (found,) = nonmax.postprocess(output, layout, input_size=416, iou_threshold=1)
        detections = recipe["as_supervision"](found)[rng.permutation(len(found))]
        kept = recipe["suppress"](detections)
        assert kept == detections.with_nms(0.5) and 3 < len(kept) < len(found)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
