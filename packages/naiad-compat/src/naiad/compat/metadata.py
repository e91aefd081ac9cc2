"""What `importlib.metadata` reports for the distribution `triton`."""

import os
from importlib.metadata import Distribution
from pathlib import Path

import naiad


class TritonDistribution(Distribution):
    def __init__(self, version: str) -> None:
        self._texts = {
            "METADATA": f"Metadata-Version: 2.1\nName: triton\nVersion: {version}\n"
            "Summary: An alias of naiad\n",
            "top_level.txt": "triton\n",
        }

    def read_text(self, filename: str) -> str | None:
        return self._texts.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(naiad.__file__).parent.parent / path
