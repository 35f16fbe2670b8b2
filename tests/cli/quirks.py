"""Environments for the commands' tests. Workers import this module."""

from tests.support.envs import Toy, registered

ESCAPES = "\x1b]0;title\x07\x1b[2J\r\x9b"


@registered
class Shouts(Toy):
    def step(self, action):
        raise RuntimeError(f"[bold]before{ESCAPES}after")


@registered
class Sparse(Toy):
    """Two steps. Odd seeds report a success, a cost and a height, and even ones do not."""

    def length(self):
        return 2

    def step(self, action):
        odd = {"is_success": True, "cost": (self.steps + 1) * 2.0, "height": 7.0}
        return *super().step(action)[:4], {"place": [3.0, self.steps]} | (
            odd if self.seed % 2 else {}
        )
