"""Finds the manual's pages, the READMEs, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PLACES = "README.md", "docs/**/*.md", "packages/*/README.md", "examples/*/README.md"
_FENCE = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)

#: For each page, the language and the text of each fenced block.
PAGES = {
    str(path.relative_to(ROOT)): _FENCE.findall(path.read_text("utf-8"))
    for place in _PLACES
    for path in sorted(ROOT.glob(place))
}


def blocks(page, language):
    return [text for kind, text in PAGES[page] if kind == language]


def block_with(words, page, language):
    (block,) = (text for text in blocks(page, language) if words in text)
    return block
