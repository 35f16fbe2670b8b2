"""A job that stays unfinished until the test lets it end."""

import secrets
import threading
from concurrent.futures import Future

import numpy as np

import evalfleet as ef
from tests.cluster.release import soon

ENV, POLICY = "test/Dawdler-v0", ef.MLP()
FOR_EVER = 280  # Just short of the time after which a worker counts as hung.


def assert_same_bits(result, expected):
    for field in ("returns", "lengths", "seeds", "fitness"):
        assert getattr(result, field).tobytes() == getattr(expected, field).tobytes(), field


class SlowJob:
    """A client waits for its result throughout."""

    def __init__(self, release, fleet, candidates, episodes, **pace):
        self._release, self._fleet, self._hurry = release, fleet, secrets.token_hex(4)
        self._work = ENV, POLICY, np.random.default_rng(0).standard_normal((candidates, 2))
        self._seeds = range(episodes)
        self.job = fleet.submit(
            *self._work, seeds=self._seeds, env_kwargs={"hurry": self._hurry, **pace}
        )
        self._result = Future()
        threading.Thread(target=self._wait, daemon=True).start()

    def busy_pods(self):
        return {evaluator.host for evaluator in self._fleet.status().evaluators if evaluator.tasks}

    def wait_for_progress(self):
        before = self.job.status().episodes_done
        soon(lambda: self.job.status().episodes_done > before)
        assert not self.job.status().finished

    def hurry(self, pod):
        touch = ("exec", pod, "--", "touch", f"/tmp/{self._hurry}")
        self._release.namespace.kubectl(*touch, check=False)  # It may be on its way out.

    def finish_and_compare(self):
        def hurry_all():
            for pod in self.busy_pods():
                self.hurry(pod)
            return self._result.done()

        soon(hurry_all)
        with ef.local(workers=0, env_modules=["tests.cluster.dawdler"]) as here:
            assert_same_bits(self._result.result(), here.evaluate(*self._work, seeds=self._seeds))

    def _wait(self):
        try:
            self._result.set_result(self.job.result(progress=False))
        except Exception as error:
            self._result.set_exception(error)
