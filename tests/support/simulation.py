"""EKGs with known answers: a moving dipole made of Gaussian waves, seen from the standard leads."""

from dataclasses import dataclass, replace

import numpy as np

from ekgmorph import Recording
from ekgmorph.leads import INDEPENDENT_LEADS, STANDARD_LEADS, select_leads

# Each independent lead's axis: to the left, down, and back.
AXES = np.array(
    [
        [1.0, 0.0, 0.0],
        [0.5, 0.87, 0.0],
        [-0.5, 0.1, -0.9],
        [0.1, 0.1, -1.4],
        [0.7, 0.1, -1.1],
        [1.2, 0.2, -0.6],
        [1.2, 0.2, -0.1],
        [1.0, 0.2, 0.3],
    ]
)


@dataclass(frozen=True)
class Heart:
    qrs_width: float = 1.0
    qrs_mv: float = 1.0
    t_mv: float = 0.3
    tilt: float = 0.0

    def beat(self, t):
        """`[8, times]` in millivolts, with the QRS at time 0."""
        width = self.qrs_width
        waves = [
            (-0.17, 0.02, 0.1, (0.5, 0.9, -0.1)),
            (-0.02 * width, 0.008 * width, 0.2 * self.qrs_mv, (-0.5, -0.2, -0.9)),
            (0.0, 0.012 * width, self.qrs_mv, (0.9, 0.6 + self.tilt, 0.3)),
            (0.022 * width, 0.01 * width, 0.5 * self.qrs_mv, (-0.2, -0.1, 0.9)),
            (0.26, 0.045, self.t_mv, (0.7, 0.5, -0.6)),
        ]
        return sum(
            np.outer(AXES @ axis, size * np.exp(-0.5 * ((t - at) / sd) ** 2))
            for at, sd, size, axis in waves
        )


ECTOPIC = Heart(qrs_width=2.5, qrs_mv=-1.8, t_mv=0.7, tilt=-1)


def random_heart(rng):
    wide = rng.random() < 0.4
    width = rng.uniform(1.6, 2.0) if wide else rng.uniform(0.9, 1.2)
    return Heart(width, rng.uniform(0.7, 1.4), rng.uniform(0.1, 0.6), rng.normal(0, 0.25))


def beat_times(seconds=10.0, interval=0.93, seed=0):
    times = np.arange(0.55, seconds, interval)
    return times + np.random.default_rng(seed).uniform(-0.03, 0.03, len(times))


def simulate(heart=None, *, rate=500, seconds=10.0, times=None, ectopic=(), noise_mv=0.004, seed=0):
    """A 12-lead recording. `ectopic` holds the times of extra, ventricular beats."""
    t = np.arange(round(seconds * rate)) / rate
    signal = np.random.default_rng(seed).normal(0, noise_mv, (8, len(t)))
    times = beat_times(seconds, seed=seed) if times is None else times
    for source, moments in ((heart or Heart(), times), (ECTOPIC, ectopic)):
        for at in moments:
            near = slice(*np.searchsorted(t, [at - 0.35, at + 0.55]))
            signal[:, near] += source.beat(t[near] - at)
    return Recording(select_leads(signal, INDEPENDENT_LEADS, STANDARD_LEADS), STANDARD_LEADS, rate)


def edited(recording, change):
    """A copy after `change(signal)` has altered its samples in place."""
    signal = recording.signal.copy()
    change(signal)
    return replace(recording, signal=signal)


def simulated_beats(count, spec, seed=0):
    rng = np.random.default_rng(seed)
    beats = np.array([random_heart(rng).beat(spec.times_s) for _ in range(count)], np.float32)
    return select_leads(beats, INDEPENDENT_LEADS, spec.leads)


def write_wfdb(path, recording):
    """Write `path`.hea and `path`.dat, and return the header's path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    counts = np.rint(recording.signal.T * 1000).astype("<i2")
    path.with_suffix(".dat").write_bytes(counts.tobytes())
    lines = [f"{path.name} {len(recording.leads)} {recording.rate_hz:g} {len(counts)}"]
    lines += [f"{path.name}.dat 16 1000/mV 16 0 0 0 0 {lead}" for lead in recording.leads]
    path.with_suffix(".hea").write_text("\n".join(lines) + "\n")
    return path.with_suffix(".hea")


def write_cohort(folder, count, rate=250, seed=0):
    """Recordings, two to a patient, and labels.csv. Returns each recording's heart."""
    rng = np.random.default_rng(seed)
    hearts, lines = [], ["recording,patient,wide,t_mv"]
    for index in range(count):
        heart = random_heart(rng)
        name = f"site{index % 2}/r{index:04}"
        write_wfdb(folder / "records" / name, simulate(heart, rate=rate, seconds=5, seed=index))
        wide = "" if index % 10 == 9 else "yes" if heart.qrs_width > 1.4 else "no"
        lines.append(f"{name}.hea,{index // 2:04},{wide},{heart.t_mv:.4f}")
        hearts.append(heart)
    (folder / "labels.csv").write_text("\n".join(lines) + "\n")
    return hearts
