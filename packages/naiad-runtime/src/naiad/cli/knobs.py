"""The `naiad knobs` subcommand, which also writes the manual's page."""

import argparse
import inspect
from typing import Any

from naiad import knobs

_INTRODUCTION = """\
# Knobs

<!-- Made by `naiad knobs --markdown > docs/knobs.md`, from naiad/knobs/groups.py. -->

A knob is an attribute of a group in `naiad.knobs`. It reads as the value set in Python, else its
environment variable, else its default. `naiad knobs` shows each one's value and where it comes from.

```python
with naiad.knobs.compilation.scope():  # Undoes all changes to the group, and to its variables.
    naiad.knobs.compilation.dump_ir = True
```

- Setting a knob also sets its variable, unless `knobs.propagate_env` is false. `del`, or assigning
  `knobs.env`, goes back to the environment.
- A bad value raises `ValueError` with the variable's name. A class is written `module:Class`.
- A knob that is set and cannot take effect gives a `KnobWarning`, with the reason, when a kernel is
  next compiled. `CC` never does, because other programs read it.
- One marked "read once" follows its variable at import and at `knobs.refresh_knobs()`.

Hooks are in [deployment.md](deployment.md#hooks)."""

_SECRET = "NAIAD_REDIS_PASSWORD"


def show_knobs(arguments: list[str]) -> int:
    """List the settings, each with its value, its source and what it does."""
    parser = argparse.ArgumentParser("naiad knobs", description=show_knobs.__doc__)
    parser.add_argument("words", nargs="*", help="show only knobs or variables that contain one")
    parser.add_argument("--set", action="store_true", help="leave out those at their default")
    parser.add_argument("--markdown", action="store_true", help="print the manual's page instead")
    chosen = parser.parse_args(arguments)
    if chosen.markdown:
        print(manual_page(), end="")
        return 0
    matches = [
        (f"{group_name}.{name}", knob, group)
        for group_name, group in knobs.all_groups().items()
        for name, knob in group.knob_descriptors.items()
        if any(w.lower() in f"{group_name}.{name} {knob.key}".lower() for w in chosen.words or [""])
    ]
    if not matches:
        parser.error(f"no knob matches {' or '.join(chosen.words)}")
    status = 0
    for title, knob, group in matches:
        source = knob.source(group)
        if chosen.set and source == "default":
            continue
        try:
            value = _spell(knob, getattr(group, knob.name))
        except ValueError as error:
            value, status = f"error: {error}", 1
        print(f"{title} = {value} ({source})\n    {knob.key}: {knob.help}")
    return status


def _spell(knob: knobs.Knob[Any], value: object) -> str:
    if value is None or value == "":
        return "unset"
    return "hidden" if knob.key == _SECRET else str(knob.spell(value))


def manual_page() -> str:
    lines = [_INTRODUCTION]
    for group_name, group in knobs.all_groups().items():
        lines += ["", f"## `{group_name}`", ""]
        if type(group).__doc__:
            lines += [inspect.getdoc(group) or "", ""]
        lines += ["| Knob | Variable | Default | Effect |", "|---|---|---|---|"]
        for name, knob in group.knob_descriptors.items():
            is_unset = knob.default is None or knob.default == ""
            default = knob.shown or ("" if is_unset else f"`{knob.spell(knob.default)}`")
            effect = knob.help + " (read once)" * knob.latched
            lines.append(f"| `{name}` | `{knob.key}` | {default} | {effect} |")
    return "\n".join([*lines, ""])
