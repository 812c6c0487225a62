"""What only a GPU can show. The rest of this folder runs everywhere."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scenes
import torch
from raw_heads import raw_heads

import nonmax

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def batch(seed, images, count):
    rng = np.random.default_rng(seed)
    boxes, scores = map(np.stack, zip(*(scenes.clusters(rng, count) for _ in range(images)), strict=True))
    return [torch.tensor(array) for array in (boxes, scores, rng.integers(0, 3, scores.shape))]


def replayed(function, first, second):
    """The result on `second` of a graph captured on `first`. Capture fails if the host waits for the GPU."""
    inputs = [tensor.cuda() for tensor in first]
    function(*inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function(*inputs)
    graph.replay()
    for target, source in zip(inputs, second, strict=True):
        target.copy_(source)
    graph.replay()
    return [tensor.cpu() for tensor in result]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("images", "count"), [(700, 90), (5, 1000), (3, 20_000)])
def test_padded_nms_in_a_cuda_graph(images, count, dtype):
    def run(boxes, scores, classes):
        return nonmax.padded_nms(
            boxes, scores.to(dtype), classes=classes, score_threshold=0.2, max_detections=400
        )

    second = batch(1, images, count)
    torch.testing.assert_close(replayed(run, batch(0, images, count), second), run(*second))


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("layout", ["yolov8", "yolov5"])
def test_padded_postprocess_in_a_cuda_graph(layout, multi_label):
    def run(output):
        options = {"score_threshold": 0.001, "multi_label": multi_label, "max_detections": 300}
        return nonmax.heads.padded_postprocess(output, layout, **options)

    first, second = ([torch.tensor(raw_heads(layout, 4, 8400, 80, seed))] for seed in range(2))
    torch.testing.assert_close(replayed(run, first, second), list(run(*second)), rtol=0, atol=0)


def test_padded_nms_under_reduce_overhead():
    def run(boxes, scores, classes):
        return nonmax.padded_nms(boxes + 1, scores, classes=classes, max_detections=50)

    compiled = torch.compile(run, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        tensors = batch(seed, 4, 2000)
        torch.testing.assert_close(compiled(*(t.cuda() for t in tensors)), run(*tensors), check_device=False)


def test_threads_on_their_own_streams():
    def agrees(seed):
        boxes, scores, _ = (tensor[0] for tensor in batch(seed, 1, 500 + 700 * seed))
        expected = nonmax.nms(boxes, scores)
        with torch.cuda.stream(torch.cuda.Stream()):
            return all(
                torch.equal(nonmax.nms(boxes.cuda(), scores.cuda()).cpu(), expected) for _ in range(20)
            )

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(agrees, range(24)))


@pytest.mark.parametrize("count", [100_000, 1_000_000])
def test_memory_grows_with_the_boxes_not_with_their_square(count):
    boxes, scores, _ = (tensor[0] for tensor in batch(0, 1, count))
    on_device = boxes.cuda(), scores.cuda()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert torch.equal(nonmax.nms(*on_device).cpu(), nonmax.nms(boxes, scores))
    assert torch.cuda.max_memory_allocated() - before < 200 * count
