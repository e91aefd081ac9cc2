"""A launch never runs code that was built for something else, and tuning leaves no trace."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad import knobs

from .checks import INF, filled, import_text, run_script, same, tensor, three_trials


def test_constants_that_python_calls_equal_get_their_own_code():
    @naiad.jit
    def describe(out, VALUE: tl.constexpr):
        tl.store(out, 1 / (tl.full((), 1.0, tl.float32) * VALUE))
        tl.store(out + 1, (tl.full((), 1, tl.int8) + VALUE).dtype.is_floating())

    out = filled(2, 0, torch.float32)
    for value, want in [(0.0, [INF, 1]), (-0.0, [-INF, 1]), (0, [INF, 0]), (2, [0.5, 0])] * 2:
        describe[(1,)](out, value)
        same(out, want)


def test_constants_inside_tuples_are_told_apart_too():
    @naiad.jit
    def invert(out, VALUES: tl.constexpr):
        tl.store(out, 1 / (tl.full((), 1.0, tl.float32) * VALUES[1]))

    out = filled(1, 0, torch.float32)
    for zero, want in (0.0, INF), (-0.0, -INF):
        invert[(1,)](out, (1, zero))
        same(out, [want])


def test_a_rebound_module_constant_recompiles(tmp_path):
    module = import_text(
        tmp_path,
        """
        STEP = tl.constexpr(3)

        @naiad.jit
        def step():
            return STEP

        @naiad.jit
        def put(out):
            tl.store(out, step())
        """,
    )
    out = filled(1, 0, torch.int32)
    for value in (3, 4, 3):
        module.STEP = tl.constexpr(value)
        module.put[(1,)](out)
        same(out, [value])


def test_a_rebound_closure_variable_recompiles():
    step = tl.constexpr(3)

    @naiad.jit
    def put(out):
        tl.store(out, step)

    out = filled(2, 0, torch.int32)
    put[(1,)](out)
    step = tl.constexpr(4)
    put[(1,)](out[1:])
    same(out, [3, 4])


@pytest.mark.parametrize("asking", ["setting()", "SOURCE.read()"])
def test_what_python_reads_for_a_kernel_is_asked_anew_by_each_process(
    tmp_path, monkeypatch, asking
):
    """A new import stands for a new process."""
    text = f"""
        import os

        @naiad.constexpr_function
        def setting():
            return int(os.getenv("SETTING"))

        class Source:
            def __repr__(self):
                return "Source()"

            @naiad.constexpr_function
            def read(self):
                return int(os.getenv("SETTING"))

        @naiad.jit
        def put(out, same, SOURCE: tl.constexpr):
            tl.static_assert({asking} > 0, "too small")
            tl.store(out, {asking})
        """
    out, hits = filled(1, 0, torch.int32), []

    def launch(value):
        monkeypatch.setenv("SETTING", str(value))
        module = import_text(tmp_path, text)
        module.put[(1,)](out, out, module.Source())

    with knobs.compilation.scope():
        knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
        for value in 3, 4, 3:
            launch(value)
            same(out, [value])
    assert hits == [False, False, True]
    with pytest.raises(naiad.CompilationError, match="too small"):
        launch(0)


CHOOSER = """
    import os

    @naiad.constexpr_function
    def writes():
        return os.getenv("WRITES") == "1"

    @naiad.jit
    def shift(source, target, out):
        i = tl.arange(0, 256)
        x = tl.load(source + i)
        if writes():
            tl.store(target + i, i)
        tl.store(out + i, x)
    """


@pytest.mark.cpu_only
def test_answers_that_change_in_one_process_do_not_mislead_the_next(tmp_path, monkeypatch):
    """Which arguments are written is stored too, and decides which may overlap."""
    x, other, out = (filled(256, 7, torch.int32) for _ in range(3))
    monkeypatch.setenv("WRITES", "1")
    shift = import_text(tmp_path, CHOOSER).shift
    shift[(1,)](x, other, out)
    monkeypatch.setenv("WRITES", "0")
    shift[(1,)](x, x, out)
    monkeypatch.setenv("WRITES", "1")
    import_text(tmp_path, CHOOSER).shift[(1,)](x, x, out)
    same(x, list(range(256)))
    same(out, [7] * 256)


def test_a_plain_kernel_in_the_cache_needs_no_frontend(tmp_path, capsys):
    text = """
        STEP = tl.constexpr((2, tl.int32))

        @naiad.jit
        def put(out):
            tl.static_print("lowering")
            tl.store(out, tl.extra.libdevice.abs(tl.full((), STEP[0], STEP[1])))
        """
    for _ in range(2):
        import_text(tmp_path, text).put[(1,)](filled(1, 0, torch.int32))
    assert capsys.readouterr().out == "lowering\n"


def test_an_argument_of_one_behaves_as_any_other_integer():
    @naiad.jit
    def use(x, out, n):
        tl.static_assert(n.dtype == tl.int32)
        tl.store(out, tl.load(x) + n)  # A constant would take the type int8, and wrap.
        tl.store(out + 1, -n // 2)  # A constant would round down.
        while n < 40:
            n *= 3
        tl.store(out + 2, n)

    out = filled(3, 0, torch.int32)
    for n, want in (3, [130, -1, 81]), (1, [128, 0, 81]):
        use[(1,)](tensor([127], torch.int8), out, n)
        same(out, want)


DAMAGES = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: data[: len(data) // 2].ljust(len(data), b"\xcc"),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.needs_compiler
def test_a_damaged_cache_entry_is_rebuilt(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    script = """
        import numpy as np

        @naiad.jit
        def count(out):
            tl.store(out + tl.arange(0, 4), tl.arange(0, 4))

        naiad.knobs.compilation.listener = lambda cache_hit, **_: print("hit:", cache_hit)
        out = np.zeros(4, np.int32)
        count[(1,)](out)
        print(out)
    """
    assert run_script(tmp_path, script) == ["hit: False", "[0 1 2 3]"]
    for path in (tmp_path / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(DAMAGES[damage](path.read_bytes()))
    assert run_script(tmp_path, script) == ["hit: False", "[0 1 2 3]"]
    assert run_script(tmp_path, script) == ["hit: True", "[0 1 2 3]"]


@pytest.mark.cpu_only
def test_gpu_options_cause_no_recompile_on_the_cpu():
    @naiad.jit
    def bump(x):
        tl.store(x, tl.load(x) + 1)

    x, compiles = filled(1, 0, torch.int32), []
    with knobs.compilation.scope():
        knobs.compilation.listener = lambda **facts: compiles.append(facts)
        for warps, stages in (4, 3), (8, 3), (1, 5):
            bump[(1,)](x, num_warps=warps, num_stages=stages)
    assert (x.item(), len(compiles)) == (3, 1)


@naiad.jit
def accumulate(x, total, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, i < n)
    tl.store(x + i, values + 1, i < n)
    tl.atomic_add(total, tl.sum(values))


def tune(timer):
    configs = [naiad.Config({"BLOCK": block}) for block in (16, 32, 128)]
    tuned = naiad.autotune(configs, key=["n"], do_bench=timer)(accumulate)
    return tuned[lambda meta: (naiad.cdiv(meta["n"], meta["BLOCK"]),)]


@pytest.mark.parametrize("timer", [three_trials, None], ids=["custom timer", "default timer"])
def test_tuning_has_the_effect_of_one_launch(timer):
    backing, total = filled(110, 5, torch.int32), filled(1, 1, torch.int32)
    tune(timer)(backing[10:], total, 100)
    same(backing, [5] * 10 + [6] * 100)
    same(total, [501])


@pytest.mark.needs_compiler
def test_tuning_that_fails_leaves_the_arguments_as_they_were():
    def interrupted(call, **_):
        call()
        raise KeyboardInterrupt

    x, total = filled(100, 5, torch.int32), filled(1, 1, torch.int32)
    with pytest.raises(KeyboardInterrupt):
        tune(interrupted)(x, total, 100)
    same(x, [5] * 100)
    same(total, [1])


HOLDERS = """
    import types

    class Base:
        STEP = 3

    class Derived(Base):
        pass

    class Private:
        _STEP = 3

    class Terse:
        def __init__(self):
            self.STEP = 3

        def __repr__(self):
            return "terse"

    module, instance, terse, table = types.ModuleType("steps"), Base(), Terse(), {"STEP": 3}
    module.inner = types.ModuleType("steps.inner")
    module.STEP = module.inner.STEP = instance.STEP = 3
    INSTANCE, TERSE, TABLE = map(tl.constexpr, (instance, terse, table))
"""


@pytest.mark.cpu_only
@pytest.mark.parametrize("through", ["jit", "constexpr_function"])
@pytest.mark.parametrize(
    ("read", "changed"),
    [
        ("Derived.STEP", "Derived.STEP"),
        ("Derived.STEP", "Base.STEP"),
        ("(Base,)[0].STEP", "Base.STEP"),
        ("(Private,)[0]._STEP", "Private._STEP"),
        ("(module,)[0].STEP", "module.STEP"),
        ("(module,)[0].inner.STEP", "module.inner.STEP"),
        ("INSTANCE.value.STEP", "instance.STEP"),
        ("TERSE.value.STEP", "terse.STEP"),
        ("TABLE.value['STEP']", "table['STEP']"),
    ],
)
def test_a_member_that_changes_recompiles_however_it_is_reached(tmp_path, through, read, changed):
    kernels = f"""
    @naiad.{through}
    def step():
        return {read}

    @naiad.jit
    def put(out):
        tl.store(out, step())

    def change(value):
        {changed} = value
    """
    module, out = import_text(tmp_path, HOLDERS + kernels), filled(2, 0, torch.int32)
    module.put[(1,)](out)
    module.change(4)
    module.put[(1,)](out[1:])
    same(out, [3, 4])


@pytest.mark.cpu_only
def test_constant_arguments_are_told_apart_by_what_their_repr_hides(tmp_path):
    @naiad.jit
    def put(out, HOLDER: tl.constexpr):
        tl.store(out, HOLDER.STEP)

    @naiad.jit
    def pick(out, TABLE: tl.constexpr):
        tl.store(out, int(TABLE[1000]))

    holders, out = import_text(tmp_path, HOLDERS), filled(1, 0, torch.int32)
    for step in (3, 4):
        for holder in (holders.module, holders.terse):
            holder.STEP = step
            put[(1,)](out.zero_(), holder)
            same(out, [step])
        table = np.where(np.arange(2000) == 1000, step, 0)
        for constant in table, torch.tensor(table), defaultdict(partial(int, step)):
            pick[(1,)](out.zero_(), constant)
            same(out, [step])
