import pytest

from tests.support.provider import Provider
from tests.support.runs import config_for
from tests.support.scenario import respond


@pytest.fixture
def provider():
    with Provider(respond, retry_after=0.001) as provider:
        yield provider


@pytest.fixture
def configure(provider, tmp_path, monkeypatch):
    return lambda **sections: config_for(provider, tmp_path, monkeypatch, **sections)


@pytest.fixture
def one_turn(configure):
    """A config whose episodes take one call and no sandbox, unless they have an opening."""
    return lambda **sections: configure(**{"generator": None, "reasoner": {"writes_code": False}} | sections)
