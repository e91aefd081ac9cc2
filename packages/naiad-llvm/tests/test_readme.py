import re
from pathlib import Path


def test_the_example_runs():
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    names = {}
    exec(example, names)  # noqa: S102
    assert names["divide"](-(2**31), -1) == -(2**31)
