import subprocess
import sys

import numpy as np

EKGMORPH = [sys.executable, "-m", "ekgmorph"]


def run_cli(*arguments, status=0, **keywords):
    command = [*EKGMORPH, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **keywords)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def assert_same_morphs(got, expected):
    """To rounding. A last correction of 0.3% of a standard deviation may or may not be taken."""
    assert list(got.rows) == list(expected.rows)
    assert got.status.tolist() == expected.status.tolist()
    assert got.origin == expected.origin
    np.testing.assert_allclose(got.scores, expected.scores, rtol=5e-3, atol=1e-6)
    np.testing.assert_allclose(got.targets, expected.targets, rtol=1e-4)
    np.testing.assert_allclose(got.frames[:, [0, 1, -1]], expected.frames[:, [0, 1, -1]], atol=3e-3)
    reached = expected.status == "reached"
    if reached.any():
        assert np.median(np.abs(got.latents - expected.latents)[reached]) < 1e-5
