"""Kernels that are in no file: typed at a prompt, in IPython, or given to `exec`."""

import code
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import naiad.language as tl
from naiad.frontend import KernelFunction
from naiad.ir.errors import CompilationError

SETUP = """\
import numpy as np, naiad.language as tl
from naiad.frontend import KernelFunction as jit, lower
from naiad.ir import evaluator
show = lambda k, x=np.zeros(1, "i4"): evaluator.run(lower(k, {"x": "*i32"}), (1,), [x]) or x[0]
"""
DEFINITIONS = """\
@jit
def helper(a):
    # A line editor's history keeps only one of several equal lines.
    a += 1
    a += 1
    a += 1
    return a * {factor}

@jit
def kernel(x):
    tl.store(x, helper(
        4))

"""
SESSION = [
    SETUP,
    DEFINITIONS.format(factor=2),
    "print('result', show(kernel))\n",
    DEFINITIONS.format(factor=3),
    "print('result', show(kernel))\n",
]


def results_in(output):
    return [int(line.split()[-1]) for line in output.splitlines() if "result " in line]


def test_the_plain_prompt(tmp_path):
    pytest.importorskip("readline")
    leader, follower = pty.openpty()
    environment = os.environ | {"HOME": str(tmp_path), "TERM": "dumb", "PYTHON_BASIC_REPL": "1"}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), follower)
    with subprocess.Popen([sys.executable, "-q"], env=environment, **streams) as process:
        os.close(follower)
        output = ""
        try:
            for line in "".join(SESSION).splitlines(keepends=True) + ["exit()\n"]:
                answer = ""
                while not answer.endswith((">>> ", "... ")):
                    answer += os.read(leader, 4096).decode()
                output += answer
                os.write(leader, line.encode())
        except BaseException:
            process.kill()
            raise
    os.close(leader)
    assert results_in(output) == [14, 21], output


def test_ipython_and_notebook_cells(tmp_path):
    """A notebook's kernel hands each cell to this shell."""
    mistake = "@jit\ndef wrong(x):\n    tl.store(x, tl.arange(0, 3))\n\nshow(wrong)"
    script = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in {SESSION!r}:
    shell.run_cell(cell, store_history=True).raise_error()
shell.showtraceback = lambda *args, **kwargs: None
print(shell.run_cell({mistake!r}).error_in_exec)
"""
    (path := tmp_path / "notebook.py").write_text(script)
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, path], env=environment, text=True)
    assert results_in(output) == [14, 21]
    assert "3 |     tl.store(x, tl.arange(0, 3))" in output


def test_a_command_line():
    output = subprocess.check_output([sys.executable, "-c", "".join(SESSION)], text=True)
    assert results_in(output) == [14, 21]


def test_an_embedded_console(capsys):
    console = code.InteractiveConsole()
    for line in "".join(SESSION).splitlines():
        console.push(line)
    assert results_in(capsys.readouterr().out) == [14, 21]


def define(text):
    namespace = {"jit": KernelFunction, "tl": tl}
    exec(text, namespace)  # noqa: S102
    return namespace["kernel"]


def test_exec_finds_the_text_that_was_run_and_no_similar_one(run):
    decoy = "@jit\ndef kernel(x):\n    tl.store(x, 1)"
    x = np.zeros(1, np.int32)
    run(define(decoy.replace("1", "2")), x)
    assert x[0] == 2


def test_an_annotation_tells_two_texts_apart():
    decoy = "def kernel():\n    a = -7"
    namespace = {}
    wanted = decoy.replace("a =", "a: tl.constexpr =")
    exec(wanted, namespace)  # noqa: S102
    assert KernelFunction(namespace["kernel"]).src == wanted + "\n"


def test_an_error_quotes_the_recovered_line(build):
    kernel = define("\n\n@jit\ndef kernel(x):\n    tl.store(x, missing)")
    with pytest.raises(CompilationError, match=r"5 \|     tl.store\(x, missing\)"):
        build(kernel, np.zeros(1))


def test_a_source_that_is_gone_is_refused():
    namespace = {}
    exec(compile(b"def lost(x): return x + 1", "<gone>", "exec"), namespace)  # noqa: S102
    with pytest.raises(ValueError, match="cannot read the source"):
        KernelFunction(namespace["lost"])
