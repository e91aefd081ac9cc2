"""The build of native extensions recompiles exactly what has changed."""

import ctypes
import runpy
import shutil
from pathlib import Path

BUILDER = runpy.run_path(Path(__file__).parents[2] / "shared" / "extensions.py")


def test_a_change_of_header_source_or_flags_is_noticed(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("CXXFLAGS", raising=False)
    native = tmp_path / "a package" / "native"
    native.mkdir(parents=True)
    (native / "value.h").write_text("#define VALUE 1")
    (native / "a.cpp").write_text(
        '#include "value.h"\nint other();\n'
        'extern "C" [[gnu::visibility("default")]] int value() { return VALUE + other(); }'
    )
    (native / "b.cpp").write_text("int other() { return 10; }")
    extension = BUILDER["Extension"](native.parent, "demo")
    copies = (tmp_path / f"{index}.so" for index in range(9))

    def rebuild():
        (built,) = BUILDER["build"](extension, tmp_path / "build")
        library = shutil.copy(built, next(copies))
        compiled = sorted(Path(line).name for line in capsys.readouterr().out.splitlines())
        return ctypes.CDLL(library).value(), compiled

    assert rebuild() == (11, ["a.cpp", "b.cpp"])
    assert rebuild() == (11, [])
    (native / "value.h").write_text("#define VALUE 2")
    assert rebuild() == (12, ["a.cpp"])
    (native / "b.cpp").write_text("int other() { return 20; }")
    assert rebuild() == (22, ["b.cpp"])
    monkeypatch.setenv("CXXFLAGS", "-O0")
    assert rebuild() == (22, ["a.cpp", "b.cpp"])
