import pytest


@pytest.fixture(autouse=True)
def _seeded_on_one_thread():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
