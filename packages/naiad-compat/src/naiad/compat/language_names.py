"""Makes the language's functions and classes say that `triton` defines them.

PyTorch copies a user's kernel into a module of its own. It imports a name such as `exp` or
`constexpr` there only if the name's `__module__` begins with "triton".
"""

import sys

from naiad import language
from naiad.language.context import Builtin
from naiad.language.extra import libdevice

_PREFIX = "naiad.language."


def adopt_language_names() -> None:
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(_PREFIX)]
    functions = [v for module in modules for v in vars(module).values() if isinstance(v, Builtin)]
    functions += [getattr(libdevice, name) for name in libdevice.__all__]  # Made on first use.
    classes = [value for value in vars(language).values() if isinstance(value, type)]
    for value in (*functions, *classes):
        if value.__module__.startswith(_PREFIX):
            value.__module__ = "triton" + value.__module__.removeprefix("naiad")
