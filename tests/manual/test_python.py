"""Every page's Python examples run, as one program, since they continue one another."""

import re
import textwrap
import tomllib
from typing import NamedTuple

import pytest

from naiad.ir import parse_function

from .pages import PAGES, ROOT, block_with, blocks


class Frame(NamedTuple):
    """What a page takes for granted, and a check of what its examples have done."""

    before: str = ""
    after: str = ""
    marks: tuple = ()


def compiled_add(stage, target, lanes):
    """For the examples that give the simulator a text."""
    return f"""
        from my_kernels import add, naiad, out, x, y
        from naiad import sim
        types = {{"x": "*fp32", "y": "*fp32", "out": "*fp32", "n": "i32"}}
        target = naiad.backends.GPUTarget(*{target}, {lanes})
        text = naiad.compile(naiad.compiler.ASTSource(add, types), target).asm["{stage}"]
        grid, block, threads = (2,), (4 * {lanes},), 4 * {lanes}
    """


ADDED = "assert (out == x + y).all()"
FRAMES = {
    "docs/coming-from-triton.md": Frame(after="assert triton.jit is naiad.jit"),
    "docs/debugging.md": Frame(
        "import os; os.environ |= {'TRITON_INTERPRET': '1', 'PYTHONBREAKPOINT': '0'}"
    ),
    "docs/deployment.md": Frame(
        """
        from distributed import LocalCluster
        from my_kernels import double as kernel, naiad, np
        import sys; sys.path.append("docs/tutorials")
        from vector_add import add
        cluster = LocalCluster(
            n_workers=1, processes=False, protocol="tcp", host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
        scheduler_address = cluster.scheduler_address
        def load_the_model(): pass
        """,
        """
        import os
        assert sorted(os.listdir("results")) == ["add.csv", "add.png", "results.html"]
        assert cluster.scheduler.n_tasks == 3
        cluster.close()
        """,
        (pytest.mark.system,),
    ),
    "docs/knobs.md": Frame("import naiad", "assert not naiad.knobs.compilation.dump_ir"),
    "docs/profiling.md": Frame(
        """
        import naiad, numpy as np
        kernel = naiad.jit_source("def kernel(q, k, v, out): tl.store(out, tl.load(q))")
        grid, (q, k, v, out) = (1,), np.ones((4, 8), np.float32)
        """,
        """
        assert '"attention"' in open("run.hatchet").read()
        proton.start("scopes", mode=proton.mode.Default())
        scale[(1,)](q, 8)
        proton.finalize()
        assert (q == 2).all() and '"store"' in open("scopes.hatchet").read()
        """,
    ),
    "docs/simulator.md": Frame(
        compiled_add("ptx", ("cuda", 80), 32)
        + """
        from my_kernels import softmax_kernel
        naiad.knobs.runtime.simulate, rows, width = "sm_80", 2, 100
        """,
        ADDED,
    ),
    "docs/simulator-amd.md": Frame(compiled_add("llir", ("hip", "gfx942"), 64), ADDED),
    "docs/torch-compile.md": Frame(
        """
        import naiad, torch
        eager = model = torch.nn.Sequential(torch.nn.LayerNorm(16), torch.nn.GELU())
        naiad.knobs.runtime.launch_enter_hook.add((launches := []).append)
        """,
        """
        torch.testing.assert_close(model(x := torch.randn(4, 16)), eager(x))
        assert launches
        """,
        (pytest.mark.libraries,),
    ),
    "examples/evaluator-backend/README.md": Frame(
        # `nox -s packaging` installs it, and finds it through its entry point.
        "import evaluator_backend as e, naiad; naiad.backends.backends['evaluator'] = e.plugin"
    ),
    "packages/naiad-gpu/README.md": Frame(
        """
        from my_kernels import double
        from naiad.frontend import lower
        from naiad.nvidia.isa import Nvidia
        function, isa = lower(double, {"x": "*fp32", "n": "i32"}, {"BLOCK": 128}), Nvidia(80)
        """,
        "assert 'st.global' in kernel.text and kernel.shared_bytes == 0",
    ),
    "packages/naiad-llvm/README.md": Frame(after="assert divide(-(2**31), -1) == -(2**31)"),
    "packages/naiad-runtime/README.md": Frame(after="assert (x == 2 * np.arange(100)).all()"),
    "packages/naiad-sim/README.md": Frame(compiled_add("ptx", ("cuda", 80), 32), ADDED),
}


def each_page_with_examples():
    for page in sorted({*FRAMES, *(page for page in PAGES if blocks(page, "python"))}):
        frame = FRAMES.get(page, Frame())
        yield pytest.param(page, frame, id=page, marks=frame.marks)


@pytest.mark.parametrize(("page", "frame"), list(each_page_with_examples()))
def test_the_examples_run(page, frame, run, tmp_path):
    examples = blocks(page, "python")
    assert examples
    parts = map(textwrap.dedent, [frame.before, *examples, frame.after])
    (tmp_path / "page.py").write_text("\n".join(parts), "utf-8")
    assert "Warning" not in run("python", "page.py")


def test_the_debugger_shows_what_the_manual_does(run, tmp_path):
    (example,), (shown,) = (blocks("docs/debugging.md", kind) for kind in ("python", "text"))
    (tmp_path / "page.py").write_text(example, "utf-8")
    prompt = re.compile(r"\(Pdb\) (.*\n)")
    typed = "".join(prompt.findall(shown)) + "continue\n"
    output = run("env", "TRITON_INTERPRET=1", "python", "page.py", typed=typed)
    # Python 3.13 stops at the breakpoint's own line, and older ones at the next.
    expected = [line for line in prompt.sub("", shown).splitlines() if not line.startswith("->")]
    assert [line for line in expected if line not in output] == []


def test_the_text_form_of_the_ir_parses():
    assert parse_function(block_with("func @", "docs/ir.md", "text")).name == "sum"


def test_the_entry_point_is_that_of_the_example():
    shown = tomllib.loads(block_with("entry-points", "docs/backends.md", "toml"))
    real = tomllib.loads((ROOT / "examples/evaluator-backend/pyproject.toml").read_text("utf-8"))
    assert shown["project"]["entry-points"] == real["project"]["entry-points"]


def test_no_example_hides_under_another_language():
    languages = {language.partition(" ")[0] for page in PAGES.values() for language, _ in page}
    assert languages <= {
        "python",
        "sh",
        "text",
        "toml",
        "{eval-rst}",
        "{literalinclude}",
        "{toctree}",
    }
