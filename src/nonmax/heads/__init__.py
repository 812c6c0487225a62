"""From a detector's raw output to final detections."""

from nonmax.heads.padded import PaddedDetections, padded_postprocess
from nonmax.heads.postprocessing import postprocess
from nonmax.heads.ssd import ssd_priors

__all__ = ["PaddedDetections", "padded_postprocess", "postprocess", "ssd_priors"]
