"""Sphinx's settings. `nox -s docs` builds the manual."""

import inspect
import re

import naiad
import naiad.language as tl

project, release = "naiad", naiad.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"
add_module_names = False
autodoc_typehints = "none"
autodoc_mock_imports = ["naiad.runtime._dispatch"]

#: The modules whose public names reference.md has asked for.
_listed = set()


def _entries(match: re.Match[str]) -> str:
    modules = {f"naiad.language.{name}" for name in match[1].split()}
    _listed.update(modules)
    lines = ["```{eval-rst}", ".. currentmodule:: naiad.language", ""]
    for name in tl.__all__:
        member = getattr(tl, name)
        if callable(member) and member.__module__ in modules:
            lines.append(f".. auto{'class' if inspect.isclass(member) else 'function'}:: {name}")
    return "\n".join([*lines, "```"])


def _expand(app, page, text):
    if page != "reference":
        return
    text[0] = re.sub(r"<!-- from: ([\w ]+) -->", _entries, text[0])
    functions = [getattr(tl, name) for name in tl.__all__ if tl.core.is_builtin(getattr(tl, name))]
    if missing := [each.__name__ for each in functions if each.__module__ not in _listed]:
        raise ValueError(f"reference.md has no section for {', '.join(missing)}")


def _hide_semantic(app, what, name, member, options, signature, returns):
    return signature and re.sub(r"(, )?(\*, )?_semantic=None", "", signature), returns


def setup(app):
    app.connect("source-read", _expand)
    app.connect("autodoc-process-signature", _hide_semantic)
