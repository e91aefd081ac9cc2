"""The manual's examples run. Those of one page continue one another."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
#: What a page takes for granted.
CONTEXT = """
import numpy as np
import naiad
import naiad.language as tl

@naiad.jit
def double(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, 2 * tl.load(x + i, i < n), i < n)
"""
#: For each page, the code before and after its examples.
PAGES = {
    "README.md": ("", ""),
    "docs/getting-started.md": ("", ""),
    "docs/coming-from-triton.md": ("", "assert triton.jit is naiad.jit"),
    "docs/language.md": ("", ""),
    "docs/runtime.md": (CONTEXT, "scale[(1,)](np.ones(4), 4)"),
    "docs/debugging.md": (
        CONTEXT + "naiad.knobs.runtime.interpret = True",
        "scale[(2,)](x := np.ones(3), 3, 2); assert (x == 2).all()",
    ),
    "docs/explain.md": ("", ""),
    "docs/nvidia.md": ("", ""),
    "docs/amd.md": ("", ""),
    "docs/knobs.md": (CONTEXT, "assert not naiad.knobs.compilation.dump_ir"),
    "docs/embedding.md": ("", ""),
    "examples/array-dsl/README.md": ("", ""),
    "packages/naiad-language/README.md": ("", ""),
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path):
    examples, (before, after) = blocks(page, "python"), PAGES[page]
    assert examples
    (script := tmp_path / "page.py").write_text("\n".join([before, *examples, after]), "utf-8")
    variables = {"PYTHONPATH": str(ROOT / "examples/array-dsl/src"), "PYTHONBREAKPOINT": "0"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=os.environ | variables, check=True)


def test_explain_prints_what_the_manual_shows():
    (command,), (shown,) = blocks("docs/explain.md", "sh"), blocks("docs/explain.md", "text")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    assert shown in subprocess.check_output(
        command, shell=True, cwd=ROOT, env=environment, text=True
    )
