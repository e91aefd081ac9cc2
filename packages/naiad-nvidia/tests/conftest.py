import gc
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from naiad import knobs
from naiad.nvidia import CudaDriver
from naiad.runtime.driver import driver

from . import stand_in


@pytest.fixture(autouse=True)
def restored_knobs():
    with knobs.nvidia.scope(), knobs.compilation.scope(), knobs.runtime.scope():
        yield


@pytest.fixture(scope="session")
def libcuda(tmp_path_factory):
    return stand_in.build(tmp_path_factory.mktemp("libcuda"))


@pytest.fixture
def install(libcuda, tmp_path):
    """Makes a machine whose libcuda is the one that naiad finds."""

    def install(devices, **settings):
        machine = stand_in.Machine(libcuda, tmp_path, devices, **settings)
        knobs.nvidia.libcuda_path = str(tmp_path)
        return machine

    return install


@pytest.fixture
def machine(install):
    """An A100, an H100 and an RTX 3090, on which a test must leave nothing wrong."""
    machine = install([(80, 163), (90, 227), (86, 99)])
    machine.driver = CudaDriver()
    driver.set_active(machine.driver)
    yield machine
    driver.reset_active()
    gc.collect(0)
    assert machine.cuda.stand_in_violations() == b""
    assert machine.cuda.stand_in_context_depth() == 0
    assert machine.cuda.stand_in_events() == 0


@pytest.fixture
def start_torch(monkeypatch):
    """Makes PyTorch answer as it does once it has started CUDA, from the state that this gives."""
    import torch

    def start():
        state = SimpleNamespace(device=0, streams={})

        @contextmanager
        def device(index):
            before, state.device = state.device, index
            yield
            state.device = before

        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: state.device)
        monkeypatch.setattr(torch.cuda, "device", device)
        stream_of = lambda index: state.streams.get(index, 0)
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", stream_of, raising=False)
        return state

    return start
