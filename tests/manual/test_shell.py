"""Every page's shell examples run, except those that install or start a test run of their own.

Of those, the sessions, extras and files that they name must exist.
"""

import re
import shlex
import tomllib

import pytest

from ..deployment.test_redis import HOST, Server
from .pages import PAGES, ROOT, block_with, blocks

#: Other tests run the tutorials and gpu_check.py.
_NOT_RUN = re.compile(r"(pip|nox|git|pytest)\b|python (-m tests\.|tools/|docs/tutorials/)")


def commands(block):
    joined = re.sub(r"\\\n *", "", block).replace(" && ", "\n")
    return [line.partition(" # ")[0].strip() for line in joined.splitlines()]


def script(block):
    return "\n".join(line for line in commands(block) if not _NOT_RUN.match(line))


def shows_the_excerpt_of_ptx(output, folder):
    lines, excerpt = output.splitlines(), block_with("== ptx ==", "docs/tools.md", "text")
    headings = [line for line in excerpt.splitlines() if line.startswith(("==", "kernels.py"))]
    assert len(headings) > 2 and set(headings) <= set(lines)
    assert re.sub(r"\d+ registers", "", lines[-1]) in re.sub(r"\d+ registers", "", excerpt)


def shows_the_explanation(output, folder):
    assert block_with("missed:", "docs/explain.md", "text") in output


def calls_the_kernel_without_python(output, folder):
    assert output.splitlines()[-1] == "10.5 21 31.5"
    (library,) = folder.rglob("libaxpy.so")
    assert b"libpython" not in library.read_bytes() and b"PyErr" not in library.read_bytes()


def calls_the_bitcode(output, folder):
    results = "[0.0, 0.15625, 0.5, 0.84375, 1.0] [12, 1, 2, 3, 4]"
    assert output.splitlines()[1:] == [f"{on} {results}" for on in ("cpu", "cpu", "cuda", "cuda")]


def writes_a_summary_and_a_page(output, folder):
    assert re.search(r"time/ms .* util(.*\n)+.* step\n", output)
    assert "step" in (folder / "proton.html").read_text("utf-8")


def prints(text):
    def check(output, folder):
        assert text in output

    return check


#: What a script with these words must have done, besides succeeding.
CHECKS = {
    "naiad compile": shows_the_excerpt_of_ptx,
    "naiad explain": shows_the_explanation,
    "naiad.tools.link": calls_the_kernel_without_python,
    "curves.ll": calls_the_bitcode,
    "naiad view": writes_a_summary_and_a_page,
    "naiad info": prints("device 0: cpu"),
    "naiad run python": prints("trained with naiad"),
    "naiad run pytest": prints("1 passed"),
    "sm_80 python my_kernels": prints("added on 80"),
    "gfx942 python my_kernels": prints("added on gfx942"),
}
REMOTE_CACHE = script(block_with("REDIS", "docs/deployment.md", "sh"))
#: Each different script, with the first page that has it.
SCRIPTS = {
    text: page
    for page in reversed(PAGES)
    for block in blocks(page, "sh")
    if (text := script(block)) not in ("", REMOTE_CACHE)
}


def each_script():
    for text, page in SCRIPTS.items():
        # These measure speed, which takes too long for every run of the tests.
        is_slow = "naiad profile" in text or "timeit" in text
        yield pytest.param(text, id=page, marks=[pytest.mark.system] * is_slow)


@pytest.mark.parametrize("text", list(each_script()))
def test_the_commands_run(text, run, tmp_path):
    (tmp_path / "test_training.py").write_text("def test(): import train")
    output = run("bash", "-ec", text)
    for words, check in CHECKS.items():
        if words in text:
            check(output, tmp_path)


def test_each_check_has_an_example():
    assert [words for words in CHECKS if not any(words in text for text in SCRIPTS)] == []


@pytest.mark.system
def test_the_settings_of_the_remote_cache_reach_redis(run, tmp_path):
    server = Server(tmp_path)
    try:
        text, count = re.subn(
            r"HOST=\S+(.*)PORT=\d+", rf"HOST={HOST}\1PORT={server.port}", REMOTE_CACHE
        )
        assert count == 1
        run("bash", "-ec", f"{text}\nNAIAD_REMOTE_CACHE_TIMEOUT=60 python my_kernels.py")
        assert any(key.endswith(b"add.obj") for key in server.client.scan_iter())
    finally:
        server.stop()


def test_what_the_other_commands_name_exists():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    sessions = re.findall(r"@nox\.session.*\ndef (\w+)", (ROOT / "noxfile.py").read_text())
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in commands(block)]
    for line in filter(_NOT_RUN.match, lines):
        match shlex.split(line):
            case ["nox", "-s", session, *_]:
                assert session in sessions, line
            case ["pip", "install", what] if what.startswith(".["):
                assert set(what[2:-1].split(",")) <= set(extras), line
            case ["pip", "install", what] if "{" in what:
                start, _, names = what.rstrip("}").partition("{")
                assert all((ROOT / (start + name)).is_dir() for name in names.split(",")), line
            case ["python", "-m", module, *_]:
                assert (ROOT / f"{module.replace('.', '/')}.py").exists(), line
            case ["python" | "pytest", path, *_]:
                assert (ROOT / path).exists(), line
