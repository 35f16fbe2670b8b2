"""The manual's examples run as written, against a service of the test's own that takes code.

A page's Python blocks are one script, and a block that begins `# name.py` is a file beside it.
The page's `bash` blocks then run in the same folder. Commands that install something, or that need
a cluster or a second terminal, are marked `sh` and are not run.
"""

import os
import re
import sysconfig

import pytest

from tests.docs.pages import PAGES, USUAL_ADDRESS, blocks
from tests.support.cluster import ROOT
from tests.support.scripts import run, script


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") or blocks(page, "bash")]
)
def test_the_examples_run(page, code_service, tmp_path):
    source = ""
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / named[1]).write_text(block)
        else:
            source += block.replace(USUAL_ADDRESS, code_service.address)
    elsewhere = re.search(rf'connect\((?!\s*"{code_service.address}").*', source)
    assert not elsewhere, f"connect to {USUAL_ADDRESS!r}, or mark the block as not run"
    run(script(tmp_path, source), tmp_path)

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    for commands in blocks(page, "bash"):
        run(["bash", "-ec", commands], tmp_path, PATH=path)
