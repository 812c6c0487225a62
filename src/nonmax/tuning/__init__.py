"""Choose the method and its threshold by measuring against ground truth. Needs the extra `tune`."""

from nonmax._extras import needs_extra

with needs_extra("tune"):
    from nonmax.tuning.report import Trial, Tuning
    from nonmax.tuning.sweep import tune

__all__ = ["Trial", "Tuning", "tune"]
