"""Choose the method and its threshold by measuring against ground truth. Needs the extra `tune`."""

from nonmax._core.extras import needs_extra

with needs_extra("tune"):
    from nonmax.tuning._report import Trial, Tuning
    from nonmax.tuning._sweep import tune

__all__ = ["Trial", "Tuning", "tune"]
