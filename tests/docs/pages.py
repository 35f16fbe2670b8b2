"""The manual's pages, as a Markdown parser reads them."""

import functools
import itertools

from markdown_it import MarkdownIt

from tests.support.cluster import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
USUAL_ADDRESS = "127.0.0.1:50051"


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, language):
    """Its code in that language, less each block that follows `<!-- not run: why -->`."""
    return [
        token.content
        for before, token in itertools.pairwise(tokens(page))
        if token.info == language and not before.content.startswith("<!-- not run: ")
    ]
