"""Requests that every route must refuse, by a phrase that the message must hold."""

import numpy as np

GOOD = np.zeros((3, 8, 80), np.float32)


def holding(value):
    beats = GOOD.copy()
    beats[2, 1, 5] = value
    return beats


BAD_REQUESTS = {
    r"shape \[3, 12, 80\].*takes \[n, 8, 80\]": {"beats": np.zeros((3, 12, 80))},
    "swap the last two axes": {"beats": GOOD.swapaxes(1, 2)},
    "beat 2 holds NaN": {"beats": holding(np.nan)},
    "beat 2 holds NaN or infinite": {"beats": holding(-np.inf)},
    "beat 2 reaches 1200 mV": {"beats": holding(1200)},
    "unknown outcome 'mace'; this model has age, bbb": {"outcome": "mace"},
    "target 1.5 is impossible": {"to": 1.5},
    "target 0 is impossible": {"to": 0},
    "target is nan": {"to": float("nan")},
    "target is 'up'": {"to": "up"},
    "'p101' is not a percentile": {"to": "p101"},
    "exactly one of": {"to": None},
    "exactly one of `to`": {"by": 0.1},
    "by is 2": {"to": None, "by": 2},
    "frames is 1;": {"frames": 1},
    "unknown direction 'sideways'": {"direction": "sideways"},
    "bbb cannot both move and be held": {"hold": ["bbb"]},
    "unknown outcome 'sex'": {"hold": "age, sex"},
    "cannot keep lead V9": {"keep_leads": ["v9"]},
    "nothing could move": {"keep_leads": "III,aVF,V1,V2,V3,V4,V5,V6"},
    "outside the beat": {"keep_ms": (600, 700)},
    "a start and a later end": {"keep_ms": (50, -50)},
}


def bad_request(cause):
    return {"beats": GOOD, "outcome": "bbb", "to": "high"} | BAD_REQUESTS[cause]
