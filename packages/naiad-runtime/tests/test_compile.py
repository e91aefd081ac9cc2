"""`compile`, the compiled kernel, and dumping and overriding stages."""

import pickle
import traceback
from pathlib import Path

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.backends import GPUTarget
from naiad.compiler import ASTSource, CompiledKernel, IRSource
from naiad.runtime._dispatch import PythonEntry

from .kernels import CudaArray, make_add, make_idle, make_put, vectors

SIGNATURE = {"x": "*fp32", "y": "*fp32", "out": "*fp32", "n": "i32", "BLOCK": "constexpr"}


def compile_add(constants=None, attrs=None, **keywords):
    src = ASTSource(make_add(), SIGNATURE, {"BLOCK": 8} | (constants or {}), attrs)
    return naiad.compile(src, **keywords)


def test_stages_views_and_metadata():
    kernel = compile_add(options={"num_warps": 2})
    assert list(kernel.asm) == ["ttir", "text", "bin", "shout"]
    assert naiad.ir.parse_function(kernel.asm["ttir"]).name == "add"
    assert kernel.asm["shout"] == kernel.asm["text"].upper()
    assert kernel.metadata.written_arguments == [2]
    assert kernel.metadata.argument_names == ["x", "y", "out", "n"]
    again = compile_add(options={"num_warps": 16})
    assert (again.hash, kernel.metadata.num_warps, again.metadata.num_warps) == (kernel.hash, 2, 16)


def test_without_facts_the_backend_says_whether_pointers_overlap(gpu):
    attrs = {(0,): [["tt.divisibility", 16]]}
    host = compile_add(attrs=attrs, target=GPUTarget("host", "plain", 1)).metadata
    device = compile_add(attrs=attrs, target=GPUTarget("device", 90, 32)).metadata
    assert (host.alias_groups[:3], host.divisibility) == ([None] * 3, [1] * 4)
    assert (device.alias_groups[:3], device.divisibility) == ([0, 1, 2], [16, 1, 1, 1])


def test_each_way_to_launch_a_compiled_kernel(backend):
    kernel = compile_add()
    for launch in (
        lambda *tensors: kernel[(1, 1, 1)](*tensors, 8, 8),
        lambda *tensors: kernel[(1,)](*tensors, 8, stream=77),
        lambda *tensors: kernel.run(
            1, 1, 1, 88, kernel.function, kernel.packed_metadata, None, None, None, *tensors, 8, 8
        ),
    ):
        x, y, out = vectors()
        launch(x, y, out)
        np.testing.assert_array_equal(out, x + y)
    assert [launch.stream for launch in backend.launches] == [None, 77, 88]


def test_a_compiled_kernel_may_be_given_no_constexpr():
    @naiad.jit
    def put(SCALE: tl.constexpr, out, absent, SHIFT: tl.constexpr, value):
        tl.store(out, value * SCALE + SHIFT)

    out = np.zeros(1, np.int32)
    kernel = put[(1,)](3, out, None, 1, 2)
    kernel[(1,)](out, None, 5)
    assert out[0] == 16
    with pytest.raises(TypeError, match="'value' is missing"):
        kernel[(1,)](3, out, None, 1)


def test_a_compiled_kernel_calls_launch_hooks_once():
    kernel, streams = compile_add(), []
    knobs.runtime.launch_enter_hook.add(lambda data: streams.append(data.get()["stream"]))
    kernel[(1,)](*vectors(), 8)
    kernel[(1,)](*vectors(), 8, stream=5)
    assert streams == [0, 5]


def test_a_typed_constant_is_not_passed(backend):
    x, y, out = vectors()
    compile_add({"n": 3})[(1,)](x, y, out, 3)
    assert len(backend.launches[0].arguments) == 3
    np.testing.assert_array_equal(out, [0, 11, 22, 0, 0, 0, 0, 0])


def test_a_compiled_kernel_refuses_other_types(backend):
    kernel = compile_add()
    x, y, out = vectors()
    with pytest.raises(TypeError, match=r"'y' was compiled as \*fp32, got \*fp64"):
        kernel[(1,)](x, y.astype(np.float64), out, 8)
    with pytest.raises(TypeError, match=r"'y' was compiled as \*fp32, got a constant"):
        kernel[(1,)](x, None, out, 8)
    with pytest.raises(OverflowError, match="'n'"):
        kernel[(1,)](x, y, out, 2**31)
    assert not backend.launches


def test_a_compiled_kernel_never_runs_on_a_broken_promise(backend):
    x, y, out = vectors()
    kernel = make_add().warmup(x, y, out, 1, grid=(1,))
    kernel[(1,)](x, x, out, 1)
    assert len(backend.builds) == 1
    kernel[(1,)](x, y, out, 8)
    np.testing.assert_array_equal(out, x + y)
    assert len(backend.builds) == 2

    kernel = make_add().warmup(x, y, out, 8, grid=(1,))
    loaded = []
    knobs.runtime.launch_enter_hook.add(lambda data: loaded.append(data.get()["function"]))
    kernel[(1,)](x, y, out, 8)
    kernel[(1,)](x, y, x, 8)
    assert loaded[0] is kernel.function is not loaded[1]


def test_overlap_that_only_the_backend_rules_out_is_not_checked(backend, gpu):
    x, y, _ = map(CudaArray, vectors())
    compile_add()[(1,)](x, y, x, 8)
    assert backend.builds == ["add"]


def test_a_compiled_kernel_refuses_another_backends_tensors(gpu):
    kernel = compile_add(target=GPUTarget("host", "plain", 1))
    with pytest.raises(ValueError, match="compiled for host, but its tensors are for device"):
        kernel[(1,)](*map(CudaArray, vectors()), 8)


def test_pickling_as_pytorch_does():
    kernel = compile_add()
    kernel[(1,)](*vectors(), 8)
    function = kernel.src.fn
    function.fn = function.__globals__ = function.used_global_vals = None
    cleared = {"module": None, "function": None, "run": None}
    state = vars(kernel) | cleared | {"metadata": kernel.metadata._asdict()}

    twin = CompiledKernel.__new__(CompiledKernel)
    vars(twin).update(pickle.loads(pickle.dumps(state)), metadata=kernel.metadata)
    twin._init_handles()
    x, y, out = vectors()
    twin.run(1, 1, 1, None, twin.function, twin.packed_metadata, None, None, None, x, y, out, 8, 8)
    np.testing.assert_array_equal(out, x + y)


def test_compiling_from_ir(tmp_path):
    text = compile_add().asm["ttir"]
    (tmp_path / "add.ttir").write_text(text)
    for source in (tmp_path / "add.ttir", IRSource(naiad.ir.parse_function(text))):
        x, y, out = vectors()
        naiad.compile(source)[(1,)](x, y, out, 8)
        np.testing.assert_array_equal(out, x + y)
    (tmp_path / "add.ttir").write_text(text.replace("binary", "ternary"))
    with pytest.raises(naiad.CompilationError, match=r"add\.ttir:\d+.*ternary"):
        naiad.compile(tmp_path / "add.ttir")


def test_a_driver_may_load_an_earlier_stage(backend, monkeypatch):
    given = []
    monkeypatch.setattr(backend.HostDriver, "stage_to_load", lambda self, target: "shout")
    monkeypatch.setattr(
        backend.HostDriver, "load", lambda self, code, *rest: given.append(code) or PythonEntry(id)
    )
    kernel = compile_add()
    kernel._init_handles()
    assert given == [kernel.asm["shout"].encode()]


def test_a_bad_request_says_what_is_wrong():
    with pytest.raises(ValueError, match="no parameter 'm'"):
        ASTSource(make_add(), SIGNATURE | {"m": "i32"})
    with pytest.raises(TypeError, match="keys must be parameter names"):
        ASTSource(make_add(), {0: "*fp32"})
    with pytest.raises(TypeError, match="option 'warps'"):
        compile_add(options={"warps": 4})
    with pytest.raises(TypeError, match="GPUTarget"):
        compile_add(target="sm_80")


def test_a_chosen_name_becomes_a_safe_symbol():
    idle = make_idle(
        repr=lambda src: f'../x "{src.signature["value"]}" {src.constants["constant"]}'
    )
    assert idle[(1,)](3, 16).name == "___x__i32__16"


@pytest.mark.parametrize("debugging", [False, True])
def test_a_compile_error_has_no_traceback_through_the_compiler(debugging):
    @naiad.jit
    def broken():
        tl.static_assert(False, "no")

    knobs.compilation.front_end_debugging = debugging
    with pytest.raises(naiad.CompilationError) as caught:
        broken[(1,)]()
    files = [frame.filename for frame in traceback.extract_tb(caught.tb)]
    assert any("/frontend/" in file for file in files) == debugging


def test_the_listener_hears_of_builds_and_cache_hits():
    events = []
    knobs.compilation.listener = lambda **event: events.append(event)
    compile_add()
    compile_add()
    built, found = events
    assert (built["cache_hit"], found["cache_hit"]) == (False, True)
    assert built["metadata"] == found["metadata"]
    assert [name for name, _ in built["times"].lowering_stages] == ["ttir", "text", "bin"]
    assert found["times"].total_lowering == 0
    assert Path(found["metadata_group"]["add.bin"]).is_file()


def put_seven(**options):
    @naiad.jit
    def seven(out):
        tl.store(out, 7777)

    out = np.zeros(1, np.int32)
    seven[(1,)](out, **options)
    return out[0]


@pytest.mark.parametrize("stage", ["ttir", "text", "bin"])
def test_a_dumped_stage_can_be_edited_and_never_reaches_the_cache(stage):
    assert put_seven() == 7777
    knobs.compilation.dump_ir = True
    put_seven()
    knobs.compilation.dump_ir = False
    (dumped,) = Path(knobs.cache.dump_dir).glob(f"*/seven.{stage}")
    edited = Path(knobs.cache.override_dir) / dumped.relative_to(knobs.cache.dump_dir)
    edited.parent.mkdir(parents=True)
    edited.write_text(dumped.read_text().replace("7777", "8888"))

    knobs.compilation.override = True
    assert put_seven() == 8888
    knobs.compilation.override = False
    assert put_seven() == 7777
    assert put_seven(ir_override=str(edited)) == 8888


def test_an_override_must_keep_the_argument_types(tmp_path):
    out = np.zeros(1, np.int32)
    path = tmp_path / "other.ttir"
    path.write_text(make_put().warmup(out, 2**40, grid=(1,)).asm["ttir"])
    with pytest.raises(naiad.NaiadError, match=r"must keep .* put\(\*i32, i32\)"):
        make_put()[(1,)](out, 5, ir_override=str(path))


def test_the_inspection_hook_may_change_stages():
    def hook(backend, stages, options, language, capability):
        stages["bin"] = lambda text, metadata: text.replace("7777", "9999").encode()

    assert put_seven() == 7777
    knobs.runtime.add_stages_inspection_hook = hook
    assert put_seven() == 9999
    knobs.runtime.add_stages_inspection_hook = None
    assert put_seven() == 7777
