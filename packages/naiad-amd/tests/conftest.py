import pytest

from naiad import knobs


@pytest.fixture(autouse=True)
def restored_knobs():
    with knobs.amd.scope(), knobs.compilation.scope(), knobs.runtime.scope():
        yield
