"""The functions as custom operators, on the GPU if there is one."""

import subprocess
import sys

import numpy as np
import oracle
import pytest
import scenes
import torch

import nonmax
import nonmax.operators
from nonmax.compat import torchvision as drop_in

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def scene(count):
    rng = np.random.default_rng(count)
    arrays = *scenes.clusters(rng, count), rng.integers(0, 3, count)
    return tuple(
        torch.tensor(array, device=DEVICE, requires_grad=array.dtype.kind == "f") for array in arrays
    )


class Plain(torch.nn.Module):
    def forward(self, boxes, scores, classes):
        kept = nonmax.nms(boxes * 2, scores, 0.5, classes=classes, score_threshold=0.1)
        return kept, boxes[kept]


class Padded(torch.nn.Module):
    def forward(self, boxes, scores, classes):
        options = {"classes": classes[None], "score_threshold": 0.1, "max_detections": 3000}
        indices, _ = nonmax.padded_nms(boxes[None] * 2, scores[None], 0.5, **options)
        return indices[0], boxes[indices[0]]


class DropIn(torch.nn.Module):
    def forward(self, boxes, scores, classes):
        kept = drop_in.batched_nms(boxes, scores, classes, 0.5)
        kept = torch.where(scores[kept] >= 0.1, kept, -1)
        return kept, boxes[kept]


def exported(module, strict):
    count = torch.export.Dim("count")
    return torch.export.export(module, scene(50), dynamic_shapes=[{0: count}] * 3, strict=strict)


WAYS = {
    "compile": lambda module: torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager"),
    "export": lambda module: exported(module, strict=False).module(),
    "strict export": lambda module: exported(module, strict=True).module(),
    "trace": lambda module: torch.jit.trace(module, scene(50)),
}


def check(run, count):
    boxes, scores, classes = tensors = scene(count)
    arrays = [tensor.numpy(force=True) for tensor in tensors]
    kept, chosen = run(boxes, scores, classes)
    assert (
        kept[kept >= 0].tolist() == oracle.nms(*arrays[:2], classes=arrays[2], score_threshold=0.1).tolist()
    )
    chosen[kept >= 0].sum().backward()
    assert boxes.grad[:, 0].nonzero()[:, 0].tolist() == sorted(kept[kept >= 0].tolist())


@pytest.mark.filterwarnings("ignore:`torch.jit.trace")
@pytest.mark.parametrize("module", [Plain, Padded, DropIn])
@pytest.mark.parametrize("way", WAYS)
def test_a_traced_model_is_right_at_every_size(module, way):
    run = WAYS[way](module())
    for count in 7, 300, 2500:
        check(run, count)


def test_inductor():
    def both(*tensors):
        with torch.no_grad():
            return Plain()(*tensors)[0], Padded()(*tensors)[0]

    torch.testing.assert_close(torch.compile(both, fullgraph=True)(*scene(1500)), both(*scene(1500)))


@pytest.mark.parametrize("count", [0, 40])
def test_opcheck(count):
    boxes, scores, classes = scene(count)
    torch.library.opcheck(
        torch.ops.nonmax.nms.default, (boxes, scores, 0.5, classes, None, 0.1, 5, "xyxy", "iou")
    )
    torch.library.opcheck(
        torch.ops.nonmax.padded_nms.default, (boxes[None], scores[None], 0.5, 5, None, None, "xyxy", "iou")
    )
    torch.library.opcheck(torch.ops.nonmax.torchvision_nms, (boxes, scores, classes, 0.5))
    batch = boxes.detach().expand(2, -1, -1)
    torch.library.opcheck(torch.ops.nonmax.torchvision_box_iou, (batch, batch[0, :7], "xyxy"))


def test_the_compiled_drop_in_is_as_lenient_as_the_eager_one():
    def run(boxes, scores):
        return drop_in.nms(boxes, scores, 0.5), drop_in.box_iou(boxes, boxes[:9])

    boxes, scores, _ = (tensor.detach() for tensor in scene(40))
    boxes[3], scores[5] = -boxes[3], torch.nan
    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(boxes, scores), run(boxes, scores))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_a_raw_head_compiles_and_exports(dtype):
    class Model(torch.nn.Module):
        def forward(self, output):
            return tuple(nonmax.heads.padded_postprocess(output / 2, "yolov8", max_detections=20))

    output = torch.rand(2, 7, 90, generator=torch.Generator().manual_seed(0)).to(DEVICE, dtype)
    expected = Model()(output)
    assert expected[-1].min() > 0
    torch.testing.assert_close(torch.compile(Model(), fullgraph=True, backend="aot_eager")(output), expected)
    torch.testing.assert_close(torch.export.export(Model(), (output,)).module()(output), expected)
    torch.library.opcheck(
        torch.ops.nonmax.padded_postprocess.default, (output, "yolov8", 20, 0.25, 0.5, True, False, None)
    )
    assert not any(tensor.requires_grad for tensor in Model()(output.requires_grad_()))
    compiled = torch.compile(Model(), fullgraph=True, backend="aot_eager")
    assert not any(tensor.requires_grad for tensor in compiled(output))


def test_postprocess_runs_outside_a_compiled_graph():
    def run(output):
        sizes = {"input_size": 64, "image_sizes": (30, 50)}
        return nonmax.postprocess(output / 2, "yolov8", only_classes=[1], **sizes)[1].boxes + 1

    output = torch.rand(2, 7, 91, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    boxes = torch.compile(run, backend="eager")(output)
    assert len(boxes) > 0 and torch.equal(boxes, run(output))


def test_a_compiled_call_keeps_its_errors():
    boxes, scores, _ = scene(5)
    with pytest.raises(ValueError, match="x2 < x1 in row 0"):
        torch.compile(nonmax.nms, fullgraph=True, backend="eager")(-boxes, scores)


def test_a_fresh_process_loads_a_program_and_compiles_its_first_call(tmp_path):
    torch.export.save(exported(Plain(), strict=False), tmp_path / "plain.pt2")
    script = f"""
import torch, nonmax
boxes, scores, classes = (torch.ones(shape, device={DEVICE!r}) for shape in ((2, 4), 2, 2))
print(torch.compile(lambda: nonmax.nms(boxes, scores), fullgraph=True, backend="eager")().tolist())
import nonmax.operators
print(torch.export.load({str(tmp_path / "plain.pt2")!r}).module()(boxes, scores, classes.long())[0].tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0, 1]\n[0, 1]\n"
