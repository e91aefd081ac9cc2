"""What the conformance tests share."""

import importlib.util
import subprocess
import sys
import textwrap

import torch

NAN, INF = float("nan"), float("inf")
IMPORTS = "import naiad\nimport naiad.language as tl\n"


def tensor(values, dtype):
    return torch.tensor(values, dtype=dtype)


def filled(shape, value, dtype):
    return torch.full(shape if isinstance(shape, tuple) else (shape,), value, dtype=dtype)


def same(got, want):
    """Require equal shapes and values. NaN matches NaN."""
    want = torch.as_tensor(want, dtype=got.dtype)
    torch.testing.assert_close(got.cpu(), want.cpu(), rtol=0, atol=0, equal_nan=True)


def three_trials(call, quantiles=None, **_):
    """A timer for the autotuner that needs no clock."""
    for _ in range(3):
        call()
    return [1.0] * len(quantiles) if quantiles else 1.0


def import_text(folder, text):
    """Import `text`, after two lines that import naiad, as `folder/user_kernels.py`."""
    folder.mkdir(exist_ok=True)
    path = folder / "user_kernels.py"
    path.write_text(IMPORTS + textwrap.dedent(text))
    spec = importlib.util.spec_from_file_location("user_kernels", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_script(folder, text, *arguments):
    """Run `text`, after two lines that import naiad, in a new process. Return its output lines."""
    path = folder / "script.py"
    path.write_text(IMPORTS + textwrap.dedent(text))
    command = [sys.executable, path, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()
