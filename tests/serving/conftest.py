import pytest
from support.processes import Cluster


@pytest.fixture
def cluster(tmp_path):
    """A Redis of the test's own, with nothing else started."""
    with Cluster(tmp_path, lease_seconds=1.5, chunk_morphs=64) as running:
        yield running
