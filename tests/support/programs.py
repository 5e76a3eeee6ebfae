import os
import shutil
import sys

import pytest


def program(name, package=None):
    """Its path. Without it the test is skipped, except in CI, where nothing may be."""
    folder = f"{sys.prefix}/programs/{package or name}/bin"
    if found := shutil.which(name, path=f"{folder}:{sys.prefix}/bin") or shutil.which(name):
        return found
    missing = pytest.fail if os.environ.get("EKGMORPH_TEST_STRICT") else pytest.skip
    return missing(f"{name} is needed; `make test` tries to install it")
