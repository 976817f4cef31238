import pytest

from tests.release.program import trust_own_code
from tests.release.stored import ARCHIVE, RELEASES, unpack


@pytest.fixture(scope="module", params=sorted(path.parent.name for path in RELEASES.glob(f"*/{ARCHIVE}")))
def release(request):
    return RELEASES / request.param


@pytest.fixture
def workspace(release, tmp_path, monkeypatch):
    """Work in a fresh copy of the release's files."""
    unpack(release, tmp_path)
    monkeypatch.chdir(tmp_path)
    trust_own_code()
