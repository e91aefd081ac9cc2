"""Finding backends through entry points."""

import subprocess
import sys

import pytest

from naiad.backends import BackendError, DriverBase, Plugin, registry
from naiad.backends.registry import Registry
from naiad.runtime.driver import DriverConfig

PLUGINS = """
from naiad.backends import DriverBase, Plugin
good = Plugin(1, None, DriverBase)
future = Plugin(99, None, DriverBase)
wrong = "text"
"""


@pytest.fixture
def backends(tmp_path, monkeypatch):
    (tmp_path / "some_plugins.py").write_text(PLUGINS)
    (tmp_path / "broken_plugin.py").write_text("raise OSError('libsome.so is missing')")
    (tmp_path / "exiting_plugin.py").write_text("raise SystemExit('no device library')")
    metadata = tmp_path / "some_plugins-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: some-plugins\nVersion: 1\n")
    points = [f"{name} = some_plugins:{name}" for name in ("good", "future", "wrong")]
    points += [f"{name} = {name}_plugin:plugin" for name in ("broken", "exiting")]
    (metadata / "entry_points.txt").write_text("\n".join(["[naiad.backends]", *points]))
    monkeypatch.syspath_prepend(tmp_path)
    yield Registry()
    sys.modules.pop("some_plugins", None)


def test_a_plugin_loads_on_first_use(backends):
    assert "good" in backends
    assert "some_plugins" not in sys.modules
    assert backends["good"].interface_version == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("broken", "failed to load: OSError: libsome.so is missing"),
        ("exiting", "failed to load: SystemExit: no device library"),
        ("future", "interface version 99 and naiad-runtime has version 1; upgrade naiad-runtime"),
        ("wrong", "not a naiad.backends.Plugin"),
        ("absent", "not installed; the installed ones are: .*good"),
    ],
)
def test_a_bad_plugin_says_why(backends, name, message):
    with pytest.raises(BackendError, match=f"'{name}'.*{message}"):
        backends[name]


def test_bad_plugins_do_not_stop_the_others(backends):
    with pytest.warns(RuntimeWarning) as caught:
        names = set(backends)
    assert names & {"good", "broken", "future", "wrong"} == {"good"}
    assert len(caught) == 4


def test_a_missing_backend_names_its_package(monkeypatch):
    monkeypatch.setattr(registry.Registry, "_entry_points", {})
    monkeypatch.setitem(sys.modules, "naiad.nvidia", None)
    with pytest.raises(BackendError, match="install the package naiad-nvidia"):
        Registry().for_target("cuda")


def test_importing_the_ir_runs_no_runtime():
    code = "import sys, naiad.ir; print([m for m in sys.modules if m.startswith('naiad.runtime')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_driver_that_fails_to_probe_does_not_hide_the_next(monkeypatch):
    class Failing(DriverBase):
        takes_host_memory = False

        @classmethod
        def is_active(cls):
            raise OSError("no permission for the device")

    class Working(DriverBase):
        takes_host_memory = False
        get_target = load = get_device_properties = None

    module = sys.modules[DriverConfig.__module__]
    monkeypatch.setattr(
        module, "backends", {"a": Plugin(1, None, Failing), "b": Plugin(1, None, Working)}
    )
    with pytest.warns(RuntimeWarning, match="'a' failed to look for its device: OSError: no perm"):
        assert type(DriverConfig().gpu) is Working
    del module.backends["b"]
    with pytest.warns(RuntimeWarning), pytest.raises(BackendError, match="install the package"):
        DriverConfig().for_place(0)
