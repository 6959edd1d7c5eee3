import os
from pathlib import Path

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers fill the cores already, and torch's threads would spin against each other.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

DATA = Path(os.environ.get("SYNTHFORMER_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data():
    """The folder of real labelled speech and text, which is not part of the project."""
    if not DATA.is_dir():
        pytest.skip(f"real data is absent: set SYNTHFORMER_TEST_DATA (looked in {DATA})")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests' quantised weights out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SYNTHFORMER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
