"""The disk cache: what its keys cover, and the faults that it survives."""

import errno
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

from naiad import knobs
from naiad.backends import source_digest
from naiad.runtime import cache
from naiad.runtime.cache import CacheWarning, FileCacheManager

from .kernels import make_add, vectors


def launch_afresh(**options):
    x, y, out = vectors()
    kernel = make_add()[(1,)](x, y, out, 8, **options)
    np.testing.assert_array_equal(out, x + y)
    return kernel


def stored_files():
    return sorted(path for path in Path(knobs.cache.dir).rglob("*.*") if path.is_file())


def test_a_new_function_object_finds_the_stored_kernel(backend):
    built, found = launch_afresh(), launch_afresh()
    assert backend.builds == ["add"]
    assert (dict(found.asm), found.metadata) == (dict(built.asm), built.metadata)


def test_the_key_covers_the_compiler_the_target_and_the_options(backend, monkeypatch, tmp_path):
    library = tmp_path / "library.bc"
    hashes = [launch_afresh().hash, launch_afresh(debug=True).hash]
    for content in ("old", "new"):
        library.write_text(content)
        hashes.append(launch_afresh(extern_libs={"library": library}).hash)
    knobs.runtime.override_arch = "fancy"
    hashes.append(launch_afresh().hash)
    monkeypatch.setattr(backend.HostBackend, "version", "2")
    hashes.append(launch_afresh().hash)
    monkeypatch.setattr(cache.keys, "source_digest", lambda *packages: "edited")
    hashes.append(launch_afresh().hash)
    assert len(set(hashes)) == len(backend.builds) == 7


def test_a_source_digest_follows_the_files(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "digested" / "inner").mkdir(parents=True)
    (tmp_path / "digested" / "__init__.py").write_text("raise SystemExit('imported')")
    digests = []
    for text in ("a = 1", "a = 2", "a = 1"):
        (tmp_path / "digested" / "inner" / "module.py").write_text(text)
        digests.append(source_digest.__wrapped__("digested"))
    assert digests[0] == digests[2] != digests[1]


def test_a_source_digest_takes_a_single_module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (module := tmp_path / "digested.py").write_text("a = 1")
    before = source_digest.__wrapped__("digested")
    module.write_text("a = 2")
    assert source_digest.__wrapped__("digested") != before


def test_the_same_text_in_another_file_reports_that_file(tmp_path):
    text = "import naiad, naiad.language as tl\n@naiad.jit\ndef poke(p):\n    tl.store(p + 9, 1)\n"
    for name in ("first", "second"):
        (tmp_path / f"{name}.py").write_text(text)
        spec = importlib.util.spec_from_file_location("user", tmp_path / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        with pytest.raises(IndexError, match=f"{name}.py:4"):
            module.poke[(1,)](np.zeros(1, np.int32))


def flip_a_bit(path, at):
    data = bytearray(path.read_bytes())
    data[int(len(data) * at)] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-3]),
    "flipped early": lambda path: flip_a_bit(path, 0.1),
    "flipped late": lambda path: flip_a_bit(path, 0.6),
    "other JSON": lambda path: path.write_text('[["..", 1]]'),
    "not text": lambda path: path.write_bytes(b"\xff\xfe\x00"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_entry_is_rebuilt(backend, kind):
    launch_afresh()
    files = stored_files()
    assert len(files) == 5
    for count, path in enumerate(files, start=2):
        DAMAGE[kind](path)
        launch_afresh()
        launch_afresh()
        assert len(backend.builds) == count, path.name


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS, errno.EACCES])
def test_a_folder_that_cannot_be_written_costs_only_a_warning(monkeypatch, code):
    def refuse(source, target):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.warns(CacheWarning, match=os.strerror(code)):
        launch_afresh()
    assert stored_files() == []


def test_a_file_in_the_folders_place_costs_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    knobs.cache.dir = tmp_path / "file"
    with pytest.warns(CacheWarning, match="TRITON_CACHE_DIR"):
        launch_afresh()


def test_all_entries_are_in_a_folder_of_their_own():
    launch_afresh()
    assert os.listdir(knobs.cache.dir) == ["naiad"]


@pytest.mark.parametrize("name", ["../escape", "/escape", "..", ""])
def test_a_name_cannot_leave_the_folder(name):
    with pytest.raises(ValueError, match="plain file name"):
        FileCacheManager("key").put(b"", name)
    with pytest.raises(ValueError, match="plain file name"):
        FileCacheManager(name)


def test_always_compile_and_store_binary_only(backend):
    knobs.compilation.store_binary_only = knobs.compilation.always_compile = True
    launch_afresh()
    launch_afresh()
    assert len(backend.builds) == 2
    assert [path.name for path in stored_files()] == ["add.bin", "add.json", "add.json.group"]
    knobs.compilation.store_binary_only = knobs.compilation.always_compile = False
    assert "ttir" in launch_afresh().asm


def test_a_custom_manager_is_used():
    stored = []

    class Recording(FileCacheManager):
        def put(self, data, filename, binary=True):
            stored.append(filename)
            return super().put(data, filename, binary)

    knobs.cache.manager_class = Recording
    launch_afresh()
    assert "add.bin" in stored


def test_racing_processes_agree_and_the_next_one_loads_no_passes(script):
    program = script("""
        import sys, kernels
        x, y, out = kernels.vectors()
        kernels.make_add()[(1,)](x, y, out, 8)
        print(out.sum(), len(backend.builds), "naiad.ir.passes" in sys.modules)
    """)
    racers = [program() for _ in range(4)]
    assert [racer.communicate()[0].split()[0] for racer in racers] == ["308.0"] * 4
    assert program().communicate()[0] == "308.0 0 False\n"


def test_any_remote_backend_serves_and_its_faults_cost_one_warning(backend, monkeypatch):
    class Shelf(cache.RemoteCacheBackend):
        def get(self, filenames):
            return {name: shelf[self.key, name] for name in filenames if (self.key, name) in shelf}

        def put(self, filename, data):
            shelf[self.key, filename] = data

    shelf = {}
    knobs.cache.remote_manager_class, knobs.cache.remote_timeout = Shelf, 200
    launch_afresh()
    knobs.cache.dir += "-other"
    launch_afresh()
    assert backend.builds == ["add"]
    shelf = None
    with pytest.warns(CacheWarning, match="remote cache is unavailable") as heard:
        assert launch_afresh().hash != launch_afresh(debug=True).hash
    assert (len(heard), len(backend.builds)) == (1, 2)


def test_the_cache_unpickles_nothing(monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(f"pickle.{name}", None)
    assert launch_afresh().kernel == launch_afresh().kernel
