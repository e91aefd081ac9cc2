"""The manual's examples run. Those of one page continue one another."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    "README.md",
    "docs/getting-started.md",
    "docs/language.md",
    "docs/explain.md",
    "docs/embedding.md",
    "examples/array-dsl/README.md",
    "packages/naiad-language/README.md",
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path):
    examples = blocks(page, "python")
    assert examples
    (script := tmp_path / "page.py").write_text("\n".join(examples), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "examples/array-dsl/src")}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True)


def test_explain_prints_what_the_manual_shows():
    (command,), (shown,) = blocks("docs/explain.md", "sh"), blocks("docs/explain.md", "text")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    assert shown in subprocess.check_output(
        command, shell=True, cwd=ROOT, env=environment, text=True
    )
