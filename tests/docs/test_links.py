"""Every link in the manual, and every mention of a page in the source, leads somewhere."""

import collections
import itertools
import os
import re

import pytest

from tests.docs.pages import PAGES, tokens
from tests.support.cluster import ROOT

SOURCES = ["benchmarks", "docker", "examples", "helm", "k8s", "protos", "scripts", "services"]


def anchors(page):
    """As GitHub names them."""
    seen = collections.Counter()
    for before, token in itertools.pairwise(tokens(page)):
        if before.type == "heading_open":
            name = re.sub(r"[^\w -]", "", token.content.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def links(page):
    """Its relative links and images, as paths from the repository's root."""
    for part in (part for token in tokens(page) for part in token.children or ()):
        link = part.attrs.get("href") or part.attrs.get("src")
        if link and "://" not in link:
            folder = os.path.dirname(page)
            yield page + link if link[0] == "#" else os.path.normpath(os.path.join(folder, link))


def is_broken(link):
    path, _, anchor = link.partition("#")
    return not (ROOT / path).exists() or (anchor and anchor not in anchors(path))


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if is_broken(link)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES) - {"README.md", *links("README.md")} == set()


def test_the_pages_that_the_source_mentions_exist():
    files = [path for folder in SOURCES for path in (ROOT / folder).rglob("*") if path.is_file()]
    mentions = [
        (str(path.relative_to(ROOT)), link.decode())
        for path in files
        if "__pycache__" not in path.parts
        for link in re.findall(rb"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_bytes())
    ]
    assert mentions
    assert [(path, link) for path, link in mentions if is_broken(link)] == []
