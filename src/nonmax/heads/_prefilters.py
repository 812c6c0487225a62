"""Score thresholds carried back to the raw numbers of a tensor, so that prefiltering needs no arithmetic."""

from typing import Any

import numpy as np

from nonmax._cpu.compiler.intrinsics import LANES
from nonmax._cpu.heads.activations import NONE, SIGMOID, SOFTMAX
from nonmax._cpu.heads.prefilters import ANY_CLASS, STREAMS, Column, Leads, Planes, Prefilter, Rows
from nonmax._cpu.heads.select import Scoring
from nonmax._cpu.heads.views import TensorView

SLACK = 1e-5  # of a probability: far more than rounding can add to a score


def class_cut(view: TensorView, dtype: np.dtype, scoring: Scoring) -> np.ndarray:
    """The `cut` of a `Selection`."""
    return _as_raw(np.array([_least_factor(scoring)]), dtype, view, scoring.thresholds.dtype)


def _least_factor(scoring: Scoring) -> float:
    """Neither objectness nor a class can be lower in a score that passes. A logit, if they are."""
    least = float(np.fmin.reduce(scoring.thresholds, initial=np.inf))
    if scoring.geometric and least > 0:
        least = least * least * (1 - SLACK)
    if scoring.activation != NONE:
        return float(_logit(least))
    if scoring.objectness < 0 or scoring.classes == 0:
        return least
    return least / scoring.ceiling if least > 0 else -np.inf


def make_prefilter(view: TensorView, dtype: np.dtype, scoring: Scoring) -> Prefilter:
    """`view` and `dtype` are those of the objectness, if there is one."""
    cuts = np.full(view.channels + LANES, np.inf)
    if scoring.objectness >= 0:
        watched = np.array([scoring.objectness])
        cuts[watched] = _least_factor(scoring)
    else:
        labels = np.flatnonzero(~np.isnan(scoring.thresholds))
        watched, wanted = labels + scoring.first_class, scoring.thresholds[labels].astype(np.float64)
        cuts[watched] = wanted if scoring.activation == NONE else _logit(wanted)
        if scoring.activation == SOFTMAX and scoring.background >= 0 and not view.planar:
            return Leads(scoring.background, (cuts / view.scale).astype(scoring.thresholds.dtype))
        if scoring.activation not in (NONE, SIGMOID):  # a lone logit says nothing of its softmax
            cuts[watched] = -np.inf
    raw = _as_raw(cuts, dtype, view, scoring.thresholds.dtype)
    planar = view.planar or view.channels == 1
    if not planar and len(watched) != 1:
        return Rows(raw)
    probabilities = scoring.activation == NONE and scoring.ceiling < np.inf
    if dtype == np.float16 and probabilities and (raw.view(np.float16) > 0).all():
        raw = raw.astype(np.uint32)  # to compare plain bits: quicker, and only negatives pass in vain
    if planar:
        return Planes(
            np.resize(watched, (STREAMS, -(-len(watched) // STREAMS))).T.copy(), raw, _flags(view, scoring)
        )
    return Column(int(watched[0]), raw)


def _flags(view: TensorView, scoring: Scoring) -> np.ndarray:
    """Only if all classes have one threshold can none that fails it be an anchor's best."""
    thresholds = scoring.thresholds[: scoring.classes]
    if scoring.objectness >= 0 or (thresholds != thresholds[0]).any():
        return np.full(view.channels, ANY_CLASS, np.uint16)
    labels = np.arange(view.channels) - scoring.first_class
    flags = 1 << labels // 16 % 8 | 1 << 8 + labels // 4 % 4 | 1 << 12 + labels % 4
    # A lone class has its own sigmoid, which in float64 could part two equal scores by their last bit.
    unsure = scoring.classes > 8 * 16 or (scoring.activation != NONE and thresholds.dtype == np.float64)
    return (flags | 0xFF00 * unsure).astype(np.uint16)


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
