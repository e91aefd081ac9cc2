"""Every text stage of the real backends can be dumped, edited, overridden and compiled."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.backends import GPUTarget
from naiad.compiler import IRSource

from .samples import grid, make_shift

STAGES = [(None, "ttir"), (None, "llir")]
STAGES += [("sm_80", stage) for stage in ("ttir", "ttgir", "llir", "ptx")]


def shifted(kernel=None, **options):
    x = np.zeros(48, np.int32)
    if kernel:
        kernel[(3,)](x, 48)
    else:
        make_shift()[grid](x, 48, 7777, **options)
    return set(x.tolist())


def dump_and_edit(stage):
    with knobs.compilation.scope():
        knobs.compilation.dump_ir = True
        assert shifted() == {7777}
    shutil.copytree(knobs.cache.dump_dir, knobs.cache.override_dir)
    for path in Path(knobs.cache.override_dir).glob("*/*"):
        if path.suffix not in (f".{stage}", ".json"):
            path.unlink()
    (edited,) = Path(knobs.cache.override_dir).glob(f"*/shift.{stage}")
    # As an editor on Windows saves it.
    edited.write_text(edited.read_text().replace("7777", "8888"), "utf-8-sig", newline="\r\n")
    return edited


@pytest.mark.parametrize(("simulate", "stage"), STAGES)
def test_an_edited_stage_takes_effect_in_each_way(tmp_path, simulate, stage):
    knobs.runtime.simulate = simulate
    knobs.cache.dump_dir, knobs.cache.override_dir = tmp_path / "dumped", tmp_path / "edited"
    edited = dump_and_edit(stage)
    with knobs.compilation.scope():
        knobs.compilation.override = True
        assert shifted() == {8888}
    assert shifted(ir_override=str(edited)) == {8888}
    assert shifted(naiad.compile(edited)) == {8888}
    edited.write_text(edited.read_text("utf-8-sig").replace("8888", "9999"))
    assert shifted(naiad.compile(IRSource(edited))) == {9999}
    assert shifted() == {7777}


def test_a_late_stage_takes_its_metadata_from_a_kernel_and_keeps_its_checks(tmp_path):
    kernel = make_shift().warmup(np.zeros(48, np.int32), 48, 7777, grid=grid, enable_asan=True)
    path = tmp_path / "kept.llir"
    path.write_text(kernel.asm["llir"])
    with pytest.raises(ValueError, match=r"needs the metadata.*kept\.json"):
        IRSource(path)
    source = IRSource(path, metadata=kernel.metadata)
    again = naiad.compile(source)
    assert again.metadata.enable_asan
    assert shifted(again) == {7777}
    with pytest.raises(naiad.errors.OutOfBoundsError, match="samples.py"):
        again[(3,)](np.zeros(40, np.int32), 48)
    with pytest.raises(ValueError, match="is for .*cpu.*not for .*cuda"):
        naiad.compile(source, GPUTarget("cuda", 80, 32))
    with pytest.raises(ValueError, match="text stage's name: ttir, llir"):
        naiad.compile(IRSource(path.rename(tmp_path / "kept.ptx"), metadata=kernel.metadata))
    (tmp_path / "kept.obj").write_bytes(b"\xff" + kernel.kernel)
    with pytest.raises(ValueError, match="only a text stage"):
        IRSource(tmp_path / "kept.obj")


def test_a_late_stage_refuses_arguments_that_its_code_was_not_made_for():
    knobs.runtime.simulate = "sm_80"
    kernel = naiad.compile(dump_and_edit("ptx"))
    with pytest.raises(ValueError, match="other alignment"):
        kernel[(3,)](np.zeros(49, np.int32)[1:], 48)


@pytest.mark.parametrize(("simulate", "stage"), [(None, "ttir"), ("sm_80", "ttgir")])
def test_use_ir_loc_blames_a_line_of_that_stage(simulate, stage):
    @naiad.jit
    def poke(x, trips):
        for i in range(trips):
            if i > 2:
                tl.store(x + i, 1)

    knobs.runtime.simulate = simulate
    with pytest.raises(naiad.errors.OutOfBoundsError, match=r"test_stages\.py:\d+"):
        poke[(1,)](np.zeros(4, np.int32), 9)
    knobs.compilation.use_ir_loc = stage
    with pytest.raises(
        naiad.errors.OutOfBoundsError, match=rf"poke\.{stage}:\d+.*\n.*\| .*store %"
    ):
        poke[(1,)](np.zeros(4, np.int32), 9)
