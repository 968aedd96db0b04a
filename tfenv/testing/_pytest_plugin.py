"""Found by pytest through an entry point, so the fixture needs no import."""

from collections.abc import Iterator

import pytest

from tfenv.testing import FakeEnv


@pytest.fixture
def fake_env() -> Iterator[FakeEnv]:
    """A new `tfenv.testing.FakeEnv`."""
    env = FakeEnv()
    yield env
    env._clock.cancel_sleepers()
