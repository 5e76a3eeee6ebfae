import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Once it is named, a missing file fails rather than skips."""
    folder = os.environ.get("EKGMORPH_TEST_DATA")
    if not folder:
        pytest.skip("set EKGMORPH_TEST_DATA to run the tests on real EKGs")
    return Path(folder)
