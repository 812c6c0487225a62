"""The parts of the labelled data that are taken as independent: its images, or blocks of a few large ones."""

from collections.abc import Iterator

import numpy as np

from nonmax.tuning._objects import Objects

FEWEST = 10  # with fewer samples, their halves say little about the noise
BLOCKS = 64
FEWEST_IN_BLOCK = 10  # objects
HALVES = 100


class Samples:
    """An image with several blocks is cut so that each holds as many labelled objects."""

    def __init__(self, objects: Objects, images: int) -> None:
        real = ~objects.crowd
        counts = np.bincount(objects.image[real], minlength=images)
        blocks = np.maximum(counts // max(FEWEST_IN_BLOCK, -(-counts.sum() // BLOCKS)), 1)
        self.are_blocks = bool(np.count_nonzero(counts) < FEWEST <= blocks[counts > 0].sum())
        self.blocks = blocks if self.are_blocks else np.ones_like(blocks)
        self.firsts, self.count = self.blocks.cumsum() - self.blocks, int(self.blocks.sum())
        self.centres = {
            image: _centres(objects.bounds[real & (objects.image == image)])
            for image in np.flatnonzero(self.blocks > 1)
        }
        self.of_objects = self._at(objects.image, objects.bounds)
        self.filled = np.bincount(self.of_objects[real], minlength=self.count) > 0

    def of(self, image: np.ndarray, bounds: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """Each detection's sample. One that found an object goes with it, on whichever side of a cut."""
        return np.where(labelled >= 0, self.of_objects[labelled], self._at(image, bounds))

    def halves(self) -> Iterator[np.ndarray]:
        """Random halves, as masks. A figure varies among them as among fresh sets of the full size."""
        rng = np.random.default_rng(0)
        for _ in range(HALVES):
            half = np.zeros(self.count, bool)
            half[rng.permutation(self.count)[: self.count // 2]] = True
            if self.filled[half].any():
                yield half

    def _at(self, image: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        samples = self.firsts[image]
        for cut, centres in self.centres.items():
            samples[image == cut] += _blocks(_centres(bounds[image == cut]), centres, self.blocks[cut])
        return samples


def _centres(bounds: np.ndarray) -> np.ndarray:
    return (bounds[:, :2] + bounds[:, 2:]) / 2


def _blocks(points: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    """The block of each point, from 0, where the objects' centres are split at medians, as in a k-d tree."""
    blocks = np.zeros(len(points), np.int64)
    if count > 1 and len(centres):
        axis, lower = np.ptp(centres, axis=0).argmax(), count // 2
        cut = np.quantile(centres[:, axis], lower / count)
        low, low_centres = points[:, axis] < cut, centres[:, axis] < cut
        blocks[low] = _blocks(points[low], centres[low_centres], lower)
        blocks[~low] = lower + _blocks(points[~low], centres[~low_centres], count - lower)
    return blocks
