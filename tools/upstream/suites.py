"""Which of Triton's tests run, and on what."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_WHOLE_FILES = (
    "test_block_pointer.py",
    "test_standard.py",
    "test_random.py",
    "test_conversions.py",
    "test_tuple.py",
    "test_compile_errors.py",
    "test_decorator.py",
    "test_mxfp.py",
    "test_subprocess.py",
)


@dataclass(frozen=True)
class Suite:
    #: For each file, the marker that a case must have, if any.
    files: Mapping[str, str | None]
    #: Cases with this marker are left to another suite.
    covered: str | None = None
    #: The most cases to run of each test function, unless the command line says otherwise.
    sample: int | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    #: The share of the cases that may be listed exceptions.
    allowance: float = 1.0
    #: The CPU time that a case may take.
    seconds: int = 600
    #: The folder of the files, and of any that is elsewhere.
    folder: str = "unit/language"
    elsewhere: Mapping[str, str] = field(default_factory=dict)

    @property
    def paths(self) -> list[str]:
        return [f"{self.elsewhere.get(name, self.folder)}/{name}" for name in self.files]


_MARKED_FILES = ("test_core.py", "test_tensor_descriptor.py")
_ALL_FILES = (*_MARKED_FILES, "test_matmul.py", *_WHOLE_FILES)
_RUNTIME_FILES = (
    "test_knobs.py",
    "test_autotuner.py",
    "test_cache.py",
    "test_launch.py",
    "test_compilation_listener.py",
)

SUITES = {
    "cpu": Suite(dict.fromkeys(_MARKED_FILES, "cpu") | dict.fromkeys(_WHOLE_FILES), allowance=0.01),
    "extra": Suite({"test_core.py": "interpreter", "test_matmul.py": "interpreter"}, covered="cpu"),
    "runtime": Suite(
        dict.fromkeys(_RUNTIME_FILES), folder="unit/runtime", elsewhere={"test_knobs.py": "unit"}
    ),
    "simulator": Suite(
        dict.fromkeys(_ALL_FILES), sample=4, environment={"NAIAD_SIMULATE": "sm_80"}, seconds=20
    ),
    "interpreter": Suite(
        dict.fromkeys(_ALL_FILES, "interpreter"),
        sample=4,
        environment={"TRITON_INTERPRET": "1"},
        seconds=20,
    ),
}
