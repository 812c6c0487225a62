"""From a detector's raw output to final detections."""

from nonmax.heads._layouts.ssd import ssd_priors
from nonmax.heads._padded_postprocess import PaddedDetections, padded_postprocess
from nonmax.heads._postprocess import postprocess

__all__ = ["PaddedDetections", "padded_postprocess", "postprocess", "ssd_priors"]
