"""Each agent's return. Every job on a team has this recorder."""

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import AGENT, Columns


class AgentReturns(Recorder):
    signals = ("agent_rewards",)

    def add(self, steps: Columns) -> None:
        self.sums.add(steps["episodes"], steps["agent_rewards"])

    def write(self, outcomes: Outcomes) -> None:
        for agent, returns in zip(self.agents, self.sums.table()[:, 0].T, strict=True):
            outcomes.columns[AGENT + agent] = returns.copy()


RECORDER = AgentReturns
