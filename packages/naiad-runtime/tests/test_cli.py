import re
from importlib.metadata import EntryPoint, version

import pytest

from naiad import cli, knobs
from naiad.backends import backends


def exit_status(*arguments):
    with pytest.raises(SystemExit) as stop:
        cli.main(list(arguments))
    return stop.value.code


def install_commands(monkeypatch, **targets):
    points = [EntryPoint(name, target, "naiad.commands") for name, target in targets.items()]
    monkeypatch.setattr(cli, "entry_points", lambda group: points)


def test_info_names_the_backend_its_device_and_the_tools(capsys):
    assert cli.main(["info"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"^  cpu +device 0: cpu \S+ .*multiprocessor_count=[1-9]", text, re.MULTILINE)
    assert re.search(rf"^  llvmlite +{re.escape(version('llvmlite'))}$", text, re.MULTILINE)
    assert knobs.cache.dir in text


def test_info_goes_on_past_a_broken_backend(monkeypatch, capsys):
    broken = EntryPoint("broken", "no_such_module:plugin", "naiad.backends")
    monkeypatch.setitem(backends._entry_points, "broken", broken)
    assert cli.main(["info"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"broken +error: .*no_such_module", text)
    assert re.search(r"cpu +device 0", text)


def test_a_subcommand_gets_its_arguments_and_sets_the_status(monkeypatch):
    install_commands(monkeypatch, count="builtins:len")
    assert cli.main(["count", "--help", "a", "b"]) == 3


def test_help_lists_subcommands_even_if_one_is_broken(monkeypatch, capsys):
    install_commands(monkeypatch, info="naiad.cli.info:info", broken="no_such_module:main")
    assert exit_status("--help") == 0
    text = capsys.readouterr().out
    assert "Print the backends" in text
    assert "failed to load" in text


@pytest.mark.parametrize(
    ("name", "message"), [("run", "needs the package naiad-compat"), ("nifo", "invalid choice")]
)
def test_an_absent_subcommand_is_explained(monkeypatch, capsys, name, message):
    install_commands(monkeypatch, info="naiad.cli.info:info")
    assert exit_status(name, "x") == 2
    assert message in capsys.readouterr().err
