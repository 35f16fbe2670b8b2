"""Code on a service."""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.code import libraries
from evalfleet.spec.code import Library
from evalfleet.store import keys
from evalfleet.v1 import evaluation_service_pb2 as pb
from tests.own.parts import Echo
from tests.support import stock
from tests.support.stock import Code, Stock

LINEAR = ef.MLP(bias=False)
MODULE = """
import gymnasium, numpy as np
{more}

class Pays(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {{}}

    def step(self, action):
        return np.zeros(1, np.float32), {reward}, True, False, {{}}

gymnasium.register("sent/Pays-v0", Pays)
"""


class Marks:
    """Opening its pickle makes a folder that is named for the process."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __call__(self, *_):
        raise AssertionError

    def __reduce__(self):
        def opened(folder):
            Path(folder, str(os.getpid())).mkdir(parents=True, exist_ok=True)
            return lambda seen=None: Echo() if seen is None else [1]

        return opened, (self.folder,)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file of a module that only the client has."""
    (folder := tmp_path / "client").mkdir()
    monkeypatch.syspath_prepend(folder)

    def write(name, reward=1, more="", text=None):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(
            MODULE.format(reward=reward, more=more) if text is None else text
        )
        importlib.invalidate_caches()

    return write


def paid(fleet):
    return np.unique(fleet.evaluate("sent/Pays-v0", LINEAR, [0], episodes=8).returns).tolist()


@pytest.mark.parametrize("lacking", ["scheduler", "evaluator"])
def test_without_the_flag_nothing_is_opened(cluster, tmp_path, write, lacking):
    cluster.add_scheduler(*["--allow-code"] * (lacking != "scheduler"))
    cluster.add_evaluator(*["--allow-code"] * (lacking != "evaluator"))
    marks, fleet = Marks(tmp_path / "opened"), cluster.connect()
    write("marking.py", more=f"import os; os.makedirs({marks.folder!r})")
    with_modules = cluster.connect(env_modules=["marking"])
    for send in (
        lambda: fleet.evaluate("Pendulum-v1", marks),
        lambda: fleet.evaluate("Pendulum-v1", ef.Custom(marks, 1), [0]),
        lambda: fleet.evaluate("Pendulum-v1", ef.Compiled(lambda a, b, c, d: marks, 1), [0]),
        lambda: fleet.evaluate("training/Shift-v0", ef.Team({"late": ef.Contextual(marks)}), [0]),
        lambda: fleet.spaces(marks),
        lambda: paid(with_modules),
    ):
        with pytest.raises(ef.InvalidJobError, match=f"{lacking}.* without --allow-code"):
            send()
    assert not (tmp_path / "opened").exists()
    assert fleet.num_params("Pendulum-v1", LINEAR) == 3
    if lacking == "scheduler":
        with Stock(cluster.address) as client:
            code, details = stock.refusal(
                client.jobs.UploadCode, iter([pb.UploadCodeRequest(data=b"x")])
            )
        assert code == Code.INVALID_ARGUMENT
        assert "--allow-code" in details
        assert not cluster.redis_client().keys(keys.code("*"))


def test_with_the_flag_only_workers_open_it(code_service, tmp_path):
    marks = Marks(tmp_path / "opened")
    assert code_service.connect().evaluate(marks, marks, episodes=8).fitness[0] == 3
    openers = {int(folder.name) for folder in (tmp_path / "opened").iterdir()}
    assert openers <= {child.pid for child in code_service.evaluators[0].children()}


def test_code_is_stored_once_and_kept_for_as_long_as_a_job_waits(cluster):
    cluster.add_scheduler("--allow-code")
    fleet, redis = cluster.connect(), cluster.redis_client()
    table = np.random.default_rng(0).random(1_000_000)

    def policy(seen):
        return table[-1:]

    jobs = [fleet.submit("Pendulum-v1", policy, seed=0, max_steps=3)]
    received = redis.info("stats")["total_net_input_bytes"]
    jobs += [fleet.submit("Pendulum-v1", policy, seed=seed, max_steps=3) for seed in range(1, 5)]
    assert table.nbytes < received < 1.1 * table.nbytes
    assert redis.info("stats")["total_net_input_bytes"] - received < table.nbytes / 10
    (key,) = redis.keys(keys.code("?" * 64))
    assert jobs.pop().cancel()
    assert redis.ttl(key) == -1
    cluster.add_evaluator("--allow-code")
    assert all(job.result().ok[0] for job in jobs)
    assert 0 < redis.ttl(key) <= 30
    assert redis.keys(keys.code("*")) == [key]
    redis.delete(key)
    assert fleet.evaluate("Pendulum-v1", policy, max_steps=3).fitness == jobs[0].result().fitness


def test_an_edited_module_is_a_new_module_and_no_other_job_meets_it(code_service, write):
    write("first_envs.py", reward=1)
    write("second_envs.py", reward=5)
    first, second = (code_service.connect(env_modules=[f"{n}_envs"]) for n in ("first", "second"))
    assert [paid(first), paid(second), paid(first)] == [[1], [5], [1]]
    write("first_envs.py", reward=2)
    assert paid(first) == [2]
    with pytest.raises(ef.InvalidJobError, match="'sent/Pays-v0' is not registered"):
        paid(code_service.connect())
    assert "first_envs" not in sys.modules
    assert len(code_service.evaluators[0].children()) <= 2 * 3


def test_a_package_brings_its_files_and_replaces_the_evaluators_own(cluster, write):
    (cluster.folder / "sent").mkdir()
    (cluster.folder / "sent/__init__.py").touch()
    (cluster.folder / "sent/envs.py").write_text(MODULE.format(reward=1, more=""))
    cluster.add_scheduler("--allow-code")
    (temporary := cluster.folder / "tmp").mkdir()
    evaluator = cluster.add_evaluator(
        "--allow-code", "--env-module", "sent.envs", variables={"TMPDIR": str(temporary)}
    )
    write("sent/__init__.py", text="")
    write("sent/reward.txt", text="7")
    write("sent/helper.py", text="REWARD = int(open(__file__[:-9] + 'reward.txt').read())")
    write("sent/envs.py", reward="REWARD", more="from .helper import REWARD")
    assert [paid(cluster.connect(env_modules=["sent.envs"])), paid(cluster.connect())] == [[7], [1]]
    assert list(temporary.glob("evalfleet-modules-*"))
    evaluator.terminate()
    assert not list(temporary.glob("evalfleet-modules-*"))


def test_a_module_that_cannot_be_imported_fails_only_its_job(code_service, write):
    write("broken_envs.py", more="1 / 0")
    with pytest.raises(ef.InvalidJobError, match=r"(?s)'broken_envs' could not .*ZeroDiv.*line 3"):
        paid(code_service.connect(env_modules=["broken_envs"]))
    assert code_service.connect().num_params("Pendulum-v1", LINEAR) == 3


@pytest.mark.parametrize("names", ["my_envs", ["no_such_envs"], ["os"], [""]])
def test_a_module_that_is_not_there_is_named_at_once(code_service, names):
    with pytest.raises(ef.ConfigurationError, match="env_modules: expected a"):
        code_service.connect(env_modules=names)


def test_another_python_is_named_on_both_sides(code_service, monkeypatch):
    ours = libraries.PYTHON.version
    monkeypatch.setattr(libraries, "PYTHON", Library("python", "3.99"))
    with pytest.raises(ef.InvalidJobError, match=f"client has Python 3.99, .* has Python {ours}"):
        code_service.connect().evaluate("CartPole-v1", lambda seen: 0)


def test_another_library_is_named_on_both_sides(code_service, monkeypatch, write):
    real = libraries.version_of
    monkeypatch.setattr(
        libraries, "version_of", lambda name: "0.1" if name == "numpy" else real(name)
    )
    message = f"client has numpy 0.1, and the evaluator has numpy {np.__version__}"
    write("numpy_envs.py")
    with pytest.raises(ef.InvalidJobError, match=message):
        code_service.connect().evaluate("CartPole-v1", lambda seen: np.argmax(seen[:2]))
    with pytest.raises(ef.InvalidJobError, match=message):
        paid(code_service.connect(env_modules=["numpy_envs"]))
    assert code_service.connect().evaluate("CartPole-v1", lambda seen: 0).ok[0]


def test_a_library_that_the_evaluator_lacks_is_named(code_service, write):
    write("rare_library.py", text="def act(seen): return 0")
    write("rare_library-2.5.dist-info/METADATA", text="Name: rare_library\nVersion: 2.5\n")
    policy = importlib.import_module("rare_library").act
    with pytest.raises(
        ef.InvalidJobError, match=r"has rare_library 2\.5, and the evaluator cannot"
    ):
        code_service.connect().evaluate("CartPole-v1", policy)
    del sys.modules["rare_library"]
