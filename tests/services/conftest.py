import pytest

from tests.services.cluster import Cluster


@pytest.fixture
def cluster(tmp_path, bare_python):
    return Cluster(tmp_path, bare_python)
