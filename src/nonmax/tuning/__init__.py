"""Choose the method and its threshold by measuring against ground truth. Needs the extra `tune`."""

from nonmax._core.extras import needs_extra

with needs_extra("tune"):
    from nonmax.tuning._reading import read_truth
    from nonmax.tuning._report import Trial, Tuning
    from nonmax.tuning._truth import Truth, truth_from
    from nonmax.tuning._tune import tune

__all__ = ["Trial", "Truth", "Tuning", "read_truth", "truth_from", "tune"]
