"""From a detector's raw output to final detections."""

from nonmax.heads.postprocessing import postprocess
from nonmax.heads.ssd import ssd_priors

__all__ = ["postprocess", "ssd_priors"]
