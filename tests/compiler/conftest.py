import pytest
from driver import keys_of


@pytest.fixture(autouse=True)
def check_the_keys_of_every_model(in_empty_folder, tmp_path):
    yield
    keys_of(*tmp_path.rglob("*.onnx"))
