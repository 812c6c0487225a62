"""Raw heads on the Triton kernels give what the CPU engine gives, to the last bit."""

import numpy as np
import oracle
import pytest
import torch
from naive_heads import as_yolov8
from raw_heads import raw_heads

from nonmax import postprocess
from nonmax.heads import padded_postprocess

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")
LAYOUTS = pytest.mark.parametrize("layout", ["yolov8", "yolov5"])


@pytest.fixture
def agrees(device, request):
    def check(output, layout, **options):
        tensor = torch.as_tensor(output).to(device)
        expected = postprocess(tensor.float().numpy(force=True), layout, **options)
        request.getfixturevalue("only_kernels")
        for got, right in zip(postprocess(tensor, layout, **options), expected, strict=True):
            for name in "boxes", "scores", "classes", "indices":
                wanted = torch.from_numpy(getattr(right, name)).to(device)
                torch.testing.assert_close(getattr(got, name), wanted, rtol=0, atol=0)
        return expected

    return check


@LAYOUTS
@pytest.mark.parametrize(
    "options",
    [
        {"input_size": (320, 416), "image_sizes": [(333, 500), (97, 61)]},
        {"gain": 1.5, "input_size": 320, "padding": (3, -4), "image_sizes": (97, 61)},
        {"multi_label": True, "score_threshold": 0.0625, "max_detections": 40},
        {"multi_label": True, "class_agnostic": True, "only_classes": [0, 4, 8]},
        {"score_threshold": np.linspace(0.1, 0.9, 9), "iou_threshold": 0.2},
    ],
    ids=lambda options: "+".join(options),
)
def test_options(agrees, scale, layout, options):
    assert all(map(len, agrees(raw_heads(layout, 2, 150 * scale, 9), layout, **options)))


@pytest.mark.parametrize(
    ("layout", "change"),
    [
        ("yolov8", lambda output: output.half()),
        ("yolov5", lambda output: output.bfloat16().requires_grad_()),
        ("yolov8", lambda output: output.mT.contiguous().mT),
        ("yolov5", lambda output: output.mT.contiguous().mT[:, 1:]),
        ("yolov8", lambda output: output[:, :, ::2]),
    ],
)
def test_dtypes_and_strides(agrees, layout, change):
    assert all(map(len, agrees(change(torch.tensor(raw_heads(layout, 2, 60, 3))), layout)))


@pytest.mark.parametrize("threshold", [None, 1.0])
def test_every_anchor_or_none_is_a_candidate(agrees, threshold):
    output = raw_heads("yolov5", 2, 40, 1)
    output[..., 4] -= 0.5
    assert all(map(len, agrees(output, "yolov5", score_threshold=threshold))) == (threshold is None)


def test_more_detections_than_there_was_room_for(agrees, scale, monkeypatch):
    monkeypatch.setattr("nonmax._gpu.heads.USUAL_LIMIT", 16)
    (found,) = agrees(raw_heads("yolov8", 1, 100 * scale, 3), "yolov8", score_threshold=0.0)
    assert len(found) > 16


def test_the_kernels_against_the_oracle(only_kernels, scale):
    output = raw_heads("yolov8", 1, 150 * scale, 3)
    centres, sizes, scores = np.split(output[0].T, [2, 4], 1)
    anchors, classes = np.nonzero(scores >= 0.25)
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])[anchors]
    kept = oracle.nms(boxes, scores[anchors, classes], 0.45, classes=classes)
    (found,) = postprocess(torch.tensor(output, device=only_kernels), "yolov8", multi_label=True)
    assert (found.indices.tolist(), found.classes.tolist()) == (
        anchors[kept].tolist(),
        classes[kept].tolist(),
    )


@pytest.mark.parametrize(("unit", "size", "advice"), [(416, 416, "normalized=True"), (1, 640, "input_size=")])
def test_slips_get_the_usual_errors(device, unit, size, advice):
    output = as_yolov8()[2:, :5]
    output[:, :4] /= unit
    with pytest.raises(ValueError, match=advice):
        postprocess(torch.tensor(output, device=device), "yolov8", input_size=size, score_threshold=0.8)


def test_a_misfit_gets_the_usual_advice(device):
    with pytest.raises(ValueError, match="swapaxes"):
        postprocess(torch.tensor(as_yolov8(), device=device).mT, "yolov8")


FAULTS = [(0, np.nan, "NaN or infinite box"), (4, 7.0, "where a probability belongs"), (6, np.nan, "NaN")]


def faulty(layout, channel, value, anchors):
    """Three images, of which the second has the value in a candidate."""
    output = raw_heads(layout, 3, anchors, 3)
    rows = output if layout == "yolov5" else output.swapaxes(1, 2)
    rows[1, 5, 4:], rows[1, 5, channel] = 1, value
    rows[2, 5, 4:], rows[2, 5, 0] = 0, np.nan  # no candidate, so no fault
    return output


@LAYOUTS
@pytest.mark.parametrize(("channel", "value", "message"), FAULTS)
def test_bad_values_get_the_usual_errors(device, layout, channel, value, message):
    with pytest.raises(ValueError, match=f"image 1, anchor 5 .*{message}"):
        postprocess(torch.tensor(faulty(layout, channel, value, 20), device=device), layout)


@LAYOUTS
@pytest.mark.parametrize(("channel", "value", "limit"), [(0, np.inf, 3), (4, 7.0, 200), (6, np.nan, 9)])
def test_padded_results(device, scale, layout, channel, value, limit, request):
    output, options = (
        faulty(layout, channel, value, 90 * scale),
        {"max_detections": limit, "multi_label": limit < 9},
    )
    expected = padded_postprocess(output, layout, **options)
    assert expected.counts[1] == -1 and (expected.classes[1] == -1).all()
    for image, found in zip((0, 2), postprocess(output[::2], layout, **options), strict=True):
        count = expected.counts[image]
        for name, padding in ("boxes", 0), ("scores", 0), ("classes", -1), ("indices", -1):
            column = getattr(expected, name)[image]
            assert np.array_equal(column[:count], getattr(found, name)) and (column[count:] == padding).all()

    request.getfixturevalue("only_kernels")
    got = padded_postprocess(torch.tensor(output, device=device), layout, **options)
    torch.testing.assert_close(
        list(got), [torch.tensor(array, device=device) for array in expected], rtol=0, atol=0
    )


@pytest.mark.parametrize("options", [{"num_classes": 2}, {"class_sets": [[0, 1]]}, {"max_detections": 0}])
def test_what_has_no_kernel_goes_through_the_cpu(device, options):
    output = raw_heads("yolov8", 1, 50, 3)
    (got,), (right,) = (
        postprocess(one, "yolov8", **options) for one in (torch.tensor(output).to(device), output)
    )
    assert got.indices.device.type == device and got.indices.tolist() == right.indices.tolist()
    assert (got.extras is None) == (right.extras is None)


@pytest.mark.parametrize(
    ("layout", "limit", "message"), [("yolox", 5, "'yolov8', 'yolov5'"), ("yolov8", None, "cannot be None")]
)
def test_padded_options_are_still_checked(device, layout, limit, message):
    with pytest.raises(ValueError, match=message):
        padded_postprocess(torch.zeros(1, 6, 9, device=device), layout, max_detections=limit)
