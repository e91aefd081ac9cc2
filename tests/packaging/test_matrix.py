"""Each set of members works with nothing else installed, at both ends of llvmlite's range."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(3600)]

ROOT = Path(__file__).parents[2]
FRONTEND = ["naiad-ir", "naiad-language"]
RUNTIME = [*FRONTEND, "naiad-runtime"]
COMPILER = [*RUNTIME, "naiad-llvm"]

KERNEL = """
import importlib.util
import numpy as np
import naiad.language as tl

def attend(a, out):
    square = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for k in range(3):
        tile = tl.load(a + k * 1024 + square)
        total = tl.dot(tile, tile, total)
    tl.store(out + square[:, :24], tl.softmax(total[:, :24], 1))

def check(launch):
    a, out = np.random.default_rng(0).random((3, 32, 32)).astype("f2"), np.zeros((32, 32), "f4")
    launch(a, out)
    powers = np.exp((a.astype("f8") @ a).sum(0)[:, :24])
    np.testing.assert_allclose(out[:, :24], powers / powers.sum(1, keepdims=True), rtol=1e-4)
    print("right")

def present(*modules):
    print(*(name for name in modules if importlib.util.find_spec(name)))
"""
LAUNCH = KERNEL + "import naiad\ncheck(naiad.jit(attend)[(1,)])\n"
BACKENDS = "present('naiad.cpu', 'naiad.gpu', 'naiad.nvidia', 'naiad.amd')\n"
REFUSAL = """
import naiad
from naiad.backends import BackendError, GPUTarget
from naiad.compiler import ASTSource

def compile(*target):
    source = ASTSource(naiad.jit(attend), {"a": "*fp16", "out": "*fp32"})
    print(naiad.compile(source, GPUTarget(*target)).kernel[:4])

for attempt in (
    lambda: check(naiad.jit(attend)[(1,)]),
    lambda: compile("cuda", 80, 32),
    lambda: compile("hip", "gfx942", 64),
):
    try:
        attempt()
    except BackendError as error:
        print(str(error).rpartition("; ")[2])
"""
ELF = r"b'\x7fELF'"


def llvmlite_ends():
    project = tomllib.loads((ROOT / "packages/naiad-llvm/pyproject.toml").read_text())["project"]
    (declared,) = (r for r in map(Requirement, project["dependencies"]) if r.name == "llvmlite")
    bounds = {part.operator: part.version for part in declared.specifier}
    return {"oldest": f"llvmlite=={bounds['>=']}", "newest": f"llvmlite<{bounds['<']}"}


@pytest.fixture(params=["oldest", "newest"])
def llvmlite(request):
    return llvmlite_ends()[request.param]


@pytest.fixture
def install(environment, wheels):
    """Install wheels by their names, which may have extras, and other requirements."""

    def located(requirement):
        name, bracket, extras = requirement.partition("[")
        return f"{wheels[name]}{bracket}{extras}" if name in wheels else requirement

    return lambda *requirements: environment.install(*map(located, requirements))


def readme_example(name):
    readme = (ROOT / "examples" / name / "README.md").read_text()
    return re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1] + "print('right')"


def test_the_frontend_alone(environment, install):
    install(*FRONTEND)
    script = """
from naiad.frontend import KernelFunction, lower
from naiad.ir.evaluator import run

function = lower(KernelFunction(attend), {"a": "*fp16", "out": "*fp32"})
check(lambda *arrays: run(function, (1,), arrays))
present("llvmlite", "naiad.runtime", "naiad.ir")
"""
    assert environment.run_script(KERNEL + script) == ["right", "naiad.ir"]


def test_the_cpu_alone(environment, install, llvmlite):
    install(*COMPILER, "naiad-cpu", llvmlite)
    assert environment.run_script(KERNEL + BACKENDS + REFUSAL) == [
        "naiad.cpu",
        "right",
        "install the package naiad-nvidia",
        "install the package naiad-amd",
    ]


@pytest.mark.parametrize(
    ("vendor", "chips", "compiles"),
    [
        ("nvidia", ["sm_80", "sm_90"], [ELF, "install the package naiad-amd"]),
        ("amd", ["gfx942", "gfx1100"], ["install the package naiad-nvidia", ELF]),
    ],
    ids=["nvidia", "amd"],
)
def test_one_vendor_alone(environment, install, llvmlite, vendor, chips, compiles):
    install(*COMPILER, "naiad-gpu", f"naiad-{vendor}[{vendor}]", llvmlite)
    assert environment.run_script(KERNEL + BACKENDS + REFUSAL) == [
        f"naiad.gpu naiad.{vendor}",
        "install the package naiad-cpu",
        *compiles,
    ]
    install("naiad-sim")
    for chip in chips:
        assert environment.run_script(LAUNCH, NAIAD_SIMULATE=chip) == ["right"]


def test_everything(environment, install, wheels, llvmlite):
    extras = {"naiad-nvidia": "[nvidia]", "naiad-amd": "[amd]"}
    install(*(name + extras.get(name, "") for name in wheels), llvmlite)
    environment.check_that_naiad_works()
    assert environment.run_script(KERNEL + REFUSAL) == ["right", ELF, ELF]
    for variables in {}, {"NAIAD_SIMULATE": "sm_90"}, {"NAIAD_SIMULATE": "gfx950"}:
        assert environment.run_script(LAUNCH, **variables) == ["right"]
        assert environment.run_script(readme_example("array-dsl"), **variables) == ["right"]
    assert "failed to load" not in environment.run("naiad", "--help")
    environment.run("naiad", "profile", "-n", "profile", "tutorials/softmax.py")
    assert "softmax_kernel" in (environment.folder / "profile.hatchet").read_text()


def test_the_examples_need_no_llvm(environment, install):
    install(*RUNTIME, "evaluator-backend", "array-dsl")
    both = readme_example("evaluator-backend") + "\n" + readme_example("array-dsl")
    script = both + KERNEL + "check(naiad.jit(attend)[(1,)])\npresent('llvmlite', 'naiad.ir')"
    assert environment.run_script(script) == ["right", "right", "right", "naiad.ir"]
    kernel = f"{ROOT}/docs/examples/ahead_of_time/kernels.py:axpy"
    flags = "--target", "evaluator:numpy:1", "--signature", "*fp32, *fp32, fp32, i32, 8"
    assert "kernels.py:8 | scaled =" in environment.run("naiad", "compile", kernel, *flags)


def test_a_broken_backend_does_not_stop_the_cpu(environment, install):
    install(*COMPILER, "naiad-cpu", "evaluator-backend")
    (module,) = environment.folder.glob("lib/*/site-packages/evaluator_backend/__init__.py")
    original = module.read_text()
    for damaged, reason in [
        ("import a_missing_library", "No module named 'a_missing_library'"),
        (original.replace("interface_version=1", "interface_version=0"), "upgrade it"),
    ]:
        module.write_text(damaged)
        script = LAUNCH + "print(naiad.runtime.driver.active.get_current_target().backend)"
        assert environment.run_script(script) == ["right", "cpu"]
        assert reason in environment.run("naiad", "info")
