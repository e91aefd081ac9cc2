import pytest

from naiad.ir import parse_function, print_function, verify


def _without_names(function):
    for op in function.body.walk():
        for value in [*op.results, *(a for region in op.regions for a in region.arguments)]:
            value.name = ""
    return print_function(function)


@pytest.fixture
def golden():
    """Check that passes turn `before` into `after`, or leave it alone. Names do not count."""

    def check(*passes, before, after=None):
        function = parse_function(before)
        for step in passes:
            step(function)
            verify(function)
        assert _without_names(function) == _without_names(parse_function(after or before))

    return check
