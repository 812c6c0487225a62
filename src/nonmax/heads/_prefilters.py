"""Score thresholds carried back to the raw numbers of a tensor, so that prefiltering needs no arithmetic."""

from typing import Any

import numpy as np

from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.activations import NONE, SIGMOID, SOFTMAX
from nonmax._cpu.heads.prefilters import STREAMS, Column, Leads, Planes, Prefilter, Rows
from nonmax._cpu.heads.select import Scoring
from nonmax._cpu.heads.views import TensorView

SLACK = 1e-5  # of a probability: far more than rounding can add to a score


def least_logit(thresholds: np.ndarray, geometric: bool) -> float:
    """The logit below which a class passes none of these thresholds."""
    return float(_logit(_least_factor(thresholds, geometric)))


def _least_factor(thresholds: np.ndarray, geometric: bool) -> float:
    """The least product of objectness and class that passes."""
    least = float(np.fmin.reduce(thresholds, initial=np.inf))
    return least * least * (1 - SLACK) if geometric and least > 0 else least


def make_prefilter(view: TensorView, dtype: np.dtype, scoring: Scoring) -> Prefilter:
    """`view` and `dtype` are those of the objectness, if there is one."""
    cuts = np.full(view.channels + LANES, np.inf)
    if scoring.objectness >= 0:  # a class probability can only lower it
        watched, least = np.array([scoring.objectness]), _least_factor(scoring.thresholds, scoring.geometric)
        plain = least / (scoring.ceiling if scoring.classes else 1) if least > 0 else -np.inf
        cuts[watched] = plain if scoring.activation == NONE else _logit(least)
    else:
        labels = np.flatnonzero(~np.isnan(scoring.thresholds))
        watched, wanted = labels + scoring.first_class, scoring.thresholds[labels].astype(np.float64)
        cuts[watched] = wanted if scoring.activation == NONE else _logit(wanted)
        if scoring.activation == SOFTMAX and scoring.background >= 0 and not view.planar:
            return Leads(scoring.background, (cuts / view.scale).astype(scoring.thresholds.dtype))
        if scoring.activation not in (NONE, SIGMOID):  # a lone logit says nothing of its softmax
            cuts[watched] = -np.inf
    raw = _as_raw(cuts, dtype, view, scoring.thresholds.dtype)
    if view.planar:
        probabilities = scoring.activation == NONE and scoring.ceiling < np.inf
        if dtype == np.float16 and probabilities and (raw.view(np.float16) > 0).all():
            raw = raw.astype(np.uint32)  # to compare plain bits: quicker, and only negatives pass in vain
        return Planes(np.resize(watched, (STREAMS, -(-len(watched) // STREAMS))).T.copy(), raw)
    return Column(int(watched[0]), raw) if len(watched) == 1 else Rows(raw)


def _logit(thresholds: Any) -> np.ndarray:
    """A logit under this has a sigmoid under its threshold."""
    odds = np.clip(thresholds * (1 - SLACK) - np.finfo(np.float32).tiny, 0, 1)
    with np.errstate(divide="ignore"):
        return np.log(odds / (1 - odds))


def _as_raw(cuts: np.ndarray, dtype: np.dtype, view: TensorView, real: np.dtype) -> np.ndarray:
    """In `dtype`, such that whatever is below the result is below `cuts`."""
    if dtype.kind in "iu":
        codes = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
        numbers = (codes.astype(real) - real.type(view.zero_point)) * real.type(view.scale)
        return codes[np.minimum(numbers.searchsorted(cuts), len(codes) - 1)].astype(dtype)
    if (view.scale, view.zero_point) != (1, 0):  # wider integers, which validation has made floats
        cuts = np.floor(cuts / view.scale + view.zero_point)
    with np.errstate(over="ignore"):
        raw = cuts.astype(dtype)
    raw[raw == 0] = -0.0  # float16 is compared by its bits
    return raw.view(np.uint16) if dtype == np.float16 else raw
