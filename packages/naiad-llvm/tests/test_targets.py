import re

import pytest

from naiad.llvm.errors import LLVMError
from naiad.llvm.machine import Machine
from naiad.llvm.targets import PROCESSORS, host_target, named_target


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(LLVMError, match="unknown processor 'haswel'; did you mean haswell"):
        named_target("haswel")
    with pytest.raises(LLVMError, match="use x86-64, "):
        named_target("")


def test_only_the_host_and_lesser_processors_run_here():
    is_x86 = host_target().features.is_x86
    assert host_target().runs_here
    assert named_target("x86-64").runs_here == is_x86
    assert named_target("cortex-a53").runs_here != is_x86
    assert named_target("x86-64-v4").runs_here == ("avx512vl" in host_target().features)
    assert not named_target("sm_80").runs_here


def test_keys_differ():
    targets = [*map(named_target, PROCESSORS), named_target("sm_80", "+ptx80")]
    assert len({target.key for target in targets}) == len(targets)


PROBE = """
define i32 @"has FLAG"() "target-features"="+FLAG" {
  %x = call i32 asm sideeffect "", "=r"()
  ret i32 %x
}
define i32 @"asks FLAG"() {
  %x = call i32 @"has FLAG"()
  ret i32 %x
}"""


@pytest.mark.parametrize("cpu", PROCESSORS)
def test_llvm_knows_the_processor(cpu, capfd):
    Machine(named_target(cpu)).to_assembly("define void @f() { ret void }")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("cpu", [cpu for cpu in PROCESSORS if not PROCESSORS[cpu].is_gpu])
def test_llvm_agrees_on_the_extensions(cpu):
    """LLVM inlines a function only into one that has all of the callee's extensions."""
    features = PROCESSORS[cpu]
    peers = [other for other in PROCESSORS.values() if other.architecture == features.architecture]
    flags = {flag for other in peers for flag in other.flags}
    text = "".join(PROBE.replace("FLAG", flag) for flag in flags)
    optimized = Machine(named_target(cpu), "full").optimize(text)
    assert flags - set(re.findall(r'call i32 @"has (.*?)"', optimized)) == features.flags
