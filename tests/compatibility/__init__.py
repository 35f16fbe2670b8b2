"""What commit 5702443 stored and computed, and tests that today's code still agrees with it.

`write.py` wrote the files in `fixtures/`. They stand for data that users have, so a test that fails
here is never fixed by writing them again.
"""

from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
