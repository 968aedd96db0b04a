import pytest

from tfenv._native import eager as native


@pytest.fixture(params=native.instruction_sets())
def each_instruction_set(request):
    """Runs a test once with each set of kernels that this CPU has."""
    earlier = native.instruction_set()
    native.use_instruction_set(request.param)
    yield request.param
    native.use_instruction_set(earlier)
