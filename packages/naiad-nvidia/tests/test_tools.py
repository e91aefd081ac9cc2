"""Finding NVIDIA's tools, the effect of each knob, and what their failures say."""

import inspect
import os
import sys

import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.knobs import tools
from naiad.language.extra import libdevice
from naiad.nvidia import toolkit
from naiad.nvidia.disassembly import DisassemblyError, sass
from naiad.nvidia.toolkit import MissingToolError
from naiad.runtime.errors import PTXASError

from .kernels import compile_for, scale_and_shift


@pytest.fixture(autouse=True)
def empty_cache(tmp_path):
    with knobs.cache.scope():
        knobs.cache.dir = str(tmp_path / "cache")
        yield


def write_program(path, release, body=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "release {release}" && exit\n{body}\n'
    )
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def spy(tmp_path):
    """Puts a program in front of a tool, and gives a function that reads its calls."""

    def spy(name, release=None):
        tool, log = getattr(knobs.nvidia, name), tmp_path / f"{name}.log"
        log.touch()
        body = f'echo "$@" >> {log}; exec {tool.path} "$@"'
        setattr(knobs.nvidia, name, write_program(tmp_path / name, release or tool.version, body))
        return lambda: log.read_text().splitlines()

    return spy


@pytest.fixture
def uninstall(monkeypatch):
    def uninstall():
        for module in (tools, toolkit):
            monkeypatch.setattr(module, "find_in_cuda", lambda file: None)
        monkeypatch.setenv("PATH", "")

    return uninstall


def test_a_knob_comes_before_a_wheel_and_a_wheel_before_a_toolkit(tmp_path, monkeypatch):
    write_program(tmp_path / "on-path/bin/ptxas", "12.1")
    (tmp_path / "links").mkdir()
    (tmp_path / "links/ptxas").symlink_to(tmp_path / "on-path/bin/ptxas")
    (tmp_path / "on-path/nvvm/libdevice").mkdir(parents=True)
    (tmp_path / "on-path/nvvm/libdevice/libdevice.10.bc").touch()
    monkeypatch.setattr(sys, "path", [p for p in sys.path if not os.path.isdir(f"{p}/nvidia")])
    for variable in ("CUDA_HOME", "CUDA_PATH", "TRITON_PTXAS_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "links"))
    assert knobs.nvidia.ptxas.version == "12.1"
    assert toolkit.libdevice() == str(tmp_path / "on-path/nvvm/libdevice/libdevice.10.bc")

    write_program(tmp_path / "home/bin/ptxas", "12.2")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "home"))
    assert knobs.nvidia.ptxas.version == "12.2"
    write_program(tmp_path / "site/nvidia/cu13/bin/ptxas", "13.0")
    sys.path.append(str(tmp_path / "site"))
    assert knobs.nvidia.ptxas.version == "13.0"
    monkeypatch.setenv("TRITON_PTXAS_PATH", write_program(tmp_path / "mine", "12.4"))
    assert knobs.nvidia.ptxas.version == "12.4"


def test_a_missing_tool_says_how_to_get_it(uninstall):
    kernel = compile_for(scale_and_shift)
    uninstall()
    with pytest.raises(MissingToolError, match=r"pip .*cuda-nvdisasm.*TRITON_NVDISASM_PATH"):
        kernel.asm["sass"]
    with pytest.raises(MissingToolError, match=r"pip .*cuda-nvcc.*TRITON_PTXAS_PATH"):
        compile_for(scale_and_shift)


@naiad.jit
def gamma(x):
    tl.store(x, libdevice.tgamma(tl.load(x)))


def test_libdevice_is_needed_only_by_kernels_that_call_it(uninstall):
    knobs.nvidia.ptxas, library = knobs.nvidia.ptxas.path, toolkit.libdevice()
    uninstall()
    assert compile_for(scale_and_shift).n_regs
    with pytest.raises(MissingToolError, match="TRITON_LIBDEVICE_PATH"):
        compile_for(gamma)
    assert compile_for(gamma, extern_libs={"libdevice": library}).n_regs
    knobs.nvidia.libdevice_path = library
    assert compile_for(gamma).n_regs
    knobs.nvidia.libdevice_path = "/no/such/libdevice.bc"
    with pytest.raises(MissingToolError, match="/no/such/libdevice.bc"):
        compile_for(gamma)


def test_an_assumed_version_lets_a_machine_without_tools_read_the_cache(uninstall):
    knobs.nvidia.mock_ptx_version = "12.9"
    cubin = compile_for(scale_and_shift).asm["cubin"]
    uninstall()
    assert compile_for(scale_and_shift).asm["cubin"] == cubin
    knobs.nvidia.mock_ptx_version = "13.0"
    with pytest.raises(MissingToolError):
        compile_for(scale_and_shift)


def test_an_older_ptxas_gets_older_ptx_and_no_blackwell(spy):
    spy("ptxas", "12.3")
    assert ".version 8.3" in compile_for(scale_and_shift).asm["ptx"]
    with pytest.raises(MissingToolError, match=r"sm_100 needs .* 12\.8 .* 12\.3"):
        compile_for(scale_and_shift, 100)


def test_blackwell_can_have_its_own_ptxas(spy):
    blackwell, others = spy("ptxas_blackwell"), spy("ptxas")
    for capability in (90, 100, 120):
        compile_for(scale_and_shift, capability)
    assert (len(others()), len(blackwell())) == (1, 2)


def test_what_changes_the_flags_of_ptxas_compiles_again(spy):
    calls = spy("ptxas")
    plain = compile_for(scale_and_shift)
    compile_for(scale_and_shift)
    knobs.nvidia.ptxas_options = "--warn-on-spills  --def-load-cache 'cg'"
    compile_for(scale_and_shift)
    compile_for(scale_and_shift, ptx_options="--warn-on-local-memory-usage")
    knobs.nvidia.disable_ptxas_opt = True
    assert len(compile_for(scale_and_shift).asm["sass"]) > len(plain.asm["sass"])
    assert len(calls()) == 4
    assert "--warn-on-spills --def-load-cache cg" in calls()[1]
    assert "--warn-on-local-memory-usage" in calls()[2]


def test_both_disassemblers_come_from_their_knobs(spy):
    cuobjdump, nvdisasm = spy("cuobjdump"), spy("nvdisasm")
    assert "EXIT" in compile_for(scale_and_shift).asm["sass"]
    assert (len(cuobjdump()), len(nvdisasm())) == (1, 1)


def test_a_disassembler_may_have_any_name(tmp_path):
    body = f'touch {tmp_path}/used; exec {knobs.nvidia.nvdisasm.path} "$@"'
    knobs.nvidia.nvdisasm = write_program(tmp_path / "nvdisasm-13", "13.0", body)
    assert "EXIT" in compile_for(scale_and_shift).asm["sass"]
    assert (tmp_path / "used").exists()


def test_dumps(capsys):
    knobs.compilation.always_compile = True
    compile_for(scale_and_shift)
    assert capsys.readouterr().out == ""
    knobs.nvidia.dump_nvptx = knobs.nvidia.dump_ptxas_log = True
    kernel = compile_for(scale_and_shift)
    printed = capsys.readouterr().out
    assert kernel.asm["ptx"] in printed
    assert f"Used {kernel.n_regs} registers" in printed


def test_bad_inline_assembly_is_traced_to_its_line():
    @naiad.jit
    def wrong(x):
        y = tl.inline_asm_elementwise("frob.f32 $0, $1;", "=f,f", [tl.load(x)], tl.float32, True, 1)
        tl.store(x, y)

    line = inspect.getsourcelines(wrong.fn)[1] + 2
    with pytest.raises(PTXASError, match=rf"(?s)frob\.f32 %.*test_tools\.py:{line}\n.*help:"):
        compile_for(wrong)


def test_other_failures_of_ptxas(tmp_path):
    with pytest.raises(PTXASError, match=r"(?s)Unknown option.*-nonsense.*PTXAS_OPTIONS"):
        compile_for(scale_and_shift, ptx_options="--nonsense")
    knobs.nvidia.ptxas = write_program(tmp_path / "ptxas", "12.9", "kill -SEGV $$")
    with pytest.raises(PTXASError, match="killed: Segmentation fault"):
        compile_for(scale_and_shift)


def test_bytes_that_are_no_cubin():
    with pytest.raises(DisassemblyError, match="cuobjdump"):
        sass(b"no cubin")
