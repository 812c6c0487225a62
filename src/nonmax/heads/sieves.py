"""Score thresholds carried back to the raw numbers of a tensor, so that sifting needs no arithmetic."""

from typing import Any

import numpy as np

from nonmax._cpu.heads.activations import NONE, SIGMOID, SOFTMAX
from nonmax._cpu.heads.selecting import Scoring
from nonmax._cpu.heads.sheets import Sheet
from nonmax._cpu.heads.sifting import STREAMS, Column, Leads, Planes, Rows
from nonmax._cpu.simd import LANES

SLACK = 1e-5  # of a probability: far more than rounding can add to a score


def make_sieve(sheet: Sheet, dtype: np.dtype, scoring: Scoring) -> Any:
    floors = np.nan_to_num(
        scoring.floors.astype(np.float64)[:-LANES], nan=np.inf, posinf=np.inf, neginf=-np.inf
    )
    cuts = np.full(sheet.channels + LANES, np.inf)
    if scoring.objectness >= 0:  # a class probability can only lower it
        watched, least = np.array([scoring.objectness]), floors.min()
        plain = least / scoring.ceiling if least > 0 else -np.inf
        cuts[watched] = plain if scoring.activation == NONE else _logit(least)
    else:
        labels = np.flatnonzero(~np.isnan(scoring.floors))
        watched, wanted = labels + scoring.first_class, floors[labels]
        cuts[watched] = wanted if scoring.activation == NONE else _logit(wanted)
        if scoring.activation == SOFTMAX and scoring.background >= 0 and not sheet.planar:
            return Leads(scoring.background, (cuts / sheet.scale).astype(scoring.floors.dtype))
        if scoring.activation not in (NONE, SIGMOID):  # a lone logit says nothing of its softmax
            cuts[watched] = -np.inf
    raw = _as_raw(cuts, dtype, sheet, scoring.floors.dtype)
    if sheet.planar:
        probabilities = scoring.activation == NONE and scoring.ceiling < np.inf
        if dtype == np.float16 and probabilities and (raw.view(np.float16) > 0).all():
            raw = raw.astype(np.uint32)  # to compare plain bits: quicker, and only negatives pass in vain
        return Planes(np.resize(watched, (STREAMS, -(-len(watched) // STREAMS))).T.copy(), raw)
    return Column(int(watched[0]), raw) if len(watched) == 1 else Rows(raw)


def _logit(floors: Any) -> np.ndarray:
    """A logit under this has a sigmoid under the floor."""
    odds = np.clip(floors * (1 - SLACK) - np.finfo(np.float32).tiny, 0, 1)
    with np.errstate(divide="ignore"):
        return np.log(odds / (1 - odds))


def _as_raw(cuts: np.ndarray, dtype: np.dtype, sheet: Sheet, real: np.dtype) -> np.ndarray:
    """In `dtype`, such that whatever is below the result is below `cuts`."""
    if dtype.kind in "iu":
        codes = np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
        numbers = (codes.astype(real) - real.type(sheet.zero_point)) * real.type(sheet.scale)
        return codes[np.minimum(numbers.searchsorted(cuts), len(codes) - 1)].astype(dtype)
    if (sheet.scale, sheet.zero_point) != (1, 0):  # wider integers, which the door has made floats
        cuts = np.floor(cuts / sheet.scale + sheet.zero_point)
    with np.errstate(over="ignore"):
        raw = cuts.astype(dtype)
    raw[raw == 0] = -0.0  # float16 is compared by its bits
    return raw.view(np.uint16) if dtype == np.float16 else raw
