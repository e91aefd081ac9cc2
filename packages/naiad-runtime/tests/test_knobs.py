import os
import warnings
from pathlib import Path

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.cli.knobs import manual_page, show_knobs
from naiad.compiler.idle_knobs import KnobWarning
from naiad.runtime.cache import FileCacheManager

from .kernels import make_idle


def test_python_beats_the_environment_which_beats_the_default(monkeypatch):
    knobs.propagate_env = False
    assert knobs.redis.port == 6379
    monkeypatch.setenv("TRITON_REDIS_PORT", "1")
    assert knobs.redis.port == 1
    knobs.redis.port = 2
    assert (knobs.redis.port, os.environ["TRITON_REDIS_PORT"]) == (2, "1")
    twin = knobs.redis.copy()
    knobs.redis.port = knobs.env
    assert (knobs.redis.port, twin.port, twin.reset().port) == (1, 2, 1)


def test_setting_reaches_the_environment_and_a_scope_undoes_it():
    knobs.runtime.override_arch = "outer"
    with knobs.runtime.scope():
        knobs.runtime.interpret = True
        knobs.runtime.override_arch = None
        assert os.environ["TRITON_INTERPRET"] == "1"
        assert "TRITON_OVERRIDE_ARCH" not in os.environ
    assert knobs.runtime.override_arch == os.environ["TRITON_OVERRIDE_ARCH"] == "outer"
    assert not knobs.runtime.interpret


@pytest.mark.parametrize(
    ("group", "name", "text"),
    [
        ("compilation", "dump_ir", "maybe"),
        ("redis", "port", "-1"),
        ("cache", "size_limit", "1 gallon"),
        ("cache", "wait", "nan"),
        ("cache", "manager_class", "no_colon"),
        ("cache", "manager_class", "os:absent"),
        ("cache", "manager_class", "pathlib:Path"),
        ("nvidia", "ptxas", "/absent/ptxas"),
    ],
)
def test_a_bad_value_names_its_variable(monkeypatch, group, name, text):
    group = getattr(knobs, group)
    variable = group.knob_descriptors[name].key
    with pytest.raises(ValueError, match=variable):
        setattr(group, name, text)
    assert variable not in os.environ
    monkeypatch.setenv(variable, text)
    with pytest.raises(ValueError, match=variable):
        getattr(group, name)


def test_class_and_tool_knobs(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_MANAGER", "naiad.runtime.cache:FileCacheManager")
    assert knobs.cache.manager_class is FileCacheManager
    tool = tmp_path / "ptxas"
    tool.write_text("#!/bin/sh\necho 'Cuda compilation tools, release 12.9, V12.9.86'\n")
    tool.chmod(0o755)
    knobs.nvidia.ptxas = tool
    assert knobs.nvidia.ptxas == knobs.NvidiaTool(str(tool), "12.9")


def test_folders_follow_the_home():
    knobs.cache.home_dir = "/somewhere"
    assert knobs.cache.dump_dir == "/somewhere/.triton/dump"


def test_hook_chains_add_once_and_exit_in_reverse():
    calls = []
    first, second = (lambda: calls.append(1)), (lambda: calls.append(2))
    for chain in (knobs.runtime.launch_enter_hook, knobs.runtime.launch_exit_hook):
        for hook in (first, second, first):
            chain.add(hook)
        chain()
        chain.remove(first)
        chain()
    assert calls == [1, 2, 2, 2, 1, 2]


def test_debug_is_read_on_refresh_and_turns_assertions_on(monkeypatch):
    @naiad.jit
    def check(value):
        tl.device_assert(value > 0, "not positive")

    monkeypatch.setenv("TRITON_DEBUG", "1")
    check[(1,)](-2)
    knobs.refresh_knobs()
    with pytest.raises(naiad.errors.DeviceAssertionError, match="not positive"):
        check[(1,)](-2)


def test_asan_makes_a_stray_load_an_error():
    @naiad.jit
    def peek(x):
        tl.store(x, tl.load(x + 5))

    with pytest.warns(naiad.errors.OutOfBoundsWarning):
        peek[(1,)](np.zeros(2))
    knobs.compilation.enable_asan = True
    with pytest.raises(naiad.errors.OutOfBoundsError):
        peek[(1,)](np.zeros(2))


PLAIN = 5


def test_plain_globals_need_their_knob():
    @naiad.jit
    def put(out):
        tl.store(out, PLAIN)

    out = np.zeros(1)
    knobs.compilation.allow_non_constexpr_globals = True
    put[(1,)](out)
    assert out[0] == 5
    knobs.compilation.allow_non_constexpr_globals = False
    with pytest.raises(naiad.CompilationError, match="PLAIN"):
        put[(1,)](out)


def test_fp32_default_chooses_the_precision_of_dot():
    @naiad.jit
    def square(x):
        i = tl.arange(0, 16)
        cells = x + i[:, None] * 16 + i[None, :]
        tl.store(cells, tl.dot(tl.load(cells), tl.load(cells)))

    assert "tf32x3" not in square.warmup(np.dtype("f4"), grid=(1,)).asm["ttir"]
    knobs.language.fp32_default = "tf32x3"
    assert "tf32x3" in square.warmup(np.dtype("f4"), grid=(1,)).asm["ttir"]


@pytest.mark.parametrize(
    ("variable", "reason"),
    [
        ("USE_IR_LOC", "it must be ttir or ttgir"),
        ("TRITON_KERNEL_OVERRIDE", "there is no folder"),
        ("TRITON_REDIS_HOST", "TRITON_REMOTE_CACHE_BACKEND is not set"),
        ("TRITON_REDIS_PORT", "TRITON_REMOTE_CACHE_BACKEND is not set"),
        ("NAIAD_REMOTE_CACHE_TIMEOUT", "TRITON_REMOTE_CACHE_BACKEND is not set"),
        ("LLVM_EXTRACT_DI_LOCAL_VARIABLES", "binaries describe no local variables"),
        ("TRITON_DISABLE_LINE_INFO", "the host backend ignores it"),
    ],
)
def test_a_knob_without_effect_says_so(monkeypatch, variable, reason):
    with warnings.catch_warnings(action="error"):
        make_idle()[(1,)](3)
    monkeypatch.setenv(variable, "1")
    with pytest.warns(KnobWarning, match=f"{variable} is set but has no effect: {reason}"):
        make_idle()[(1,)](3)


def test_a_remote_backend_that_no_manager_uses_says_so():
    knobs.cache.manager_class = FileCacheManager
    knobs.cache.remote_manager_class = "naiad.runtime.cache:RedisRemoteCacheBackend"
    with pytest.warns(KnobWarning, match="TRITON_REMOTE_CACHE_BACKEND .* no RemoteCacheManager"):
        make_idle()[(1,)](3)


@pytest.mark.parametrize("fused", [True, False])
def test_default_fp_fusion_decides_how_a_product_and_a_sum_round(fused):
    @naiad.jit
    def square_less_one(x):
        tl.store(x, tl.load(x) * tl.load(x) - 1)

    knobs.language.default_fp_fusion = fused
    square_less_one[(1,)](x := np.array([1 + 2**-13], np.float32))
    assert x[0] == 2**-12 + fused * 2**-26


def test_the_command_gives_each_value_its_source_and_its_help(capsys, monkeypatch):
    monkeypatch.setenv("TRITON_REDIS_PORT", "many")
    monkeypatch.setenv("NAIAD_REDIS_PASSWORD", "sesame")
    knobs.redis.host = "cache.example"
    assert show_knobs(["redis."]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[:4] == [
        "redis.key_format = triton:{key}:{filename} (default)",
        "    TRITON_REDIS_KEY_FORMAT: Form of Redis keys",
        "redis.host = cache.example (python)",
        "    TRITON_REDIS_HOST: Host of the Redis cache",
    ]
    assert lines[4].startswith("redis.port = error: TRITON_REDIS_PORT='many' is not valid")
    assert lines[6] == "redis.password = hidden (environment)"
    assert show_knobs(["--set", "key_format", "TRITON_DEBUG"]) == 0
    assert capsys.readouterr().out == ""


def test_the_manuals_page_is_current():
    page = Path(__file__).parents[3] / "docs" / "knobs.md"
    assert page.read_text() == manual_page(), "run: naiad knobs --markdown > docs/knobs.md"
    groups = knobs.all_groups().values()
    assert all(knob.help for group in groups for knob in group.knob_descriptors.values())
