import pytest

from scripts.serve_environment import obstacle, prepare
from tests.support import require_tool


@pytest.fixture(scope="session")
def tritonserver():
    require_tool(obstacle() is None, obstacle())
    return prepare()
