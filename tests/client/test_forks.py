"""A fleet in a forked child works or says at once why not, and the parent's goes on."""

import pickle

import pytest

from tests.support.scripts import opening, run, script

PROGRAM = """
    import asyncio, os, signal, sys, warnings
    import evalfleet as ef
    from tests.support.cluster import ENVS
    warnings.simplefilter("ignore", DeprecationWarning)  # Python's, of a fork beside threads
    ECHO = "test/ActionEcho-v0", ef.MLP(), [0, 2]

    def in_child(name, call):
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0, name
            return
        signal.alarm(60)
        try:
            print(name, call(), flush=True)
        except ef.EvalfleetError as error:
            print(name, error, flush=True)
        sys.exit()  # Through the `with`, which closes the fleet.

    def stopped():
        job.stop()
        return next(ef.as_completed([job])).result().ok[0]

    with {opening} as fleet:
        for _ in range(3):  # On a service, this leaves a stream open.
            fleet.evaluate(*ECHO)
        job = fleet.submit("test/Slow-v0", ef.MLP(), [0, 0], until_stopped=True, priority="low")
        job.add_done_callback(lambda _: None)
        in_child("evaluate", lambda: fleet.evaluate(*ECHO).fitness[0])
        in_child("async", lambda: asyncio.run(ef.AsyncFleet(fleet).evaluate(*ECHO)).fitness[0])
        in_child("models", lambda: type(fleet.models.names()).__name__)
        in_child("status", lambda: job.status().finished)
        in_child("watch", lambda: next(ef.as_completed([job], {patience})).result().ok[0])
        in_child("own", lambda: ef.local(1, [ENVS]).evaluate(*ECHO).fitness[0])
        assert not job.done()
        print("parent", stopped(), fleet.evaluate(*ECHO).fitness[0])
"""


def answers(folder, opening, patience):
    program = script(folder, PROGRAM.format(opening=opening, patience=patience))
    return dict(line.split(" ", 1) for line in run(program, folder).stdout.splitlines())


@pytest.mark.parametrize("workers", [0, 1])
def test_a_local_fleet_says_why_a_child_cannot_use_it(tmp_path, workers):
    said = answers(tmp_path, f"ef.local({workers}, [ENVS])", patience=None)
    assert (said.pop("own"), said.pop("parent")) == ("2.0", "True 2.0")
    assert list(said) == ["evaluate", "async", "models", "status", "watch"]
    assert all("a forked child cannot use them. Call local()" in why for why in said.values())


def test_a_connected_fleet_works_in_a_child(tmp_path, request):
    assert answers(tmp_path, opening("service", request), patience=0.2) == {
        "evaluate": "2.0",
        "async": "2.0",
        "models": "list",
        "status": "False",
        "watch": "1 jobs have not ended after 0.2 s",
        "own": "2.0",
        "parent": "True 2.0",
    }


def test_a_fleet_that_is_sent_to_another_process_says_what_to_do(fleet):
    with pytest.raises(TypeError, match=r"cannot be pickled.*connect\(\) in each process"):
        pickle.dumps(fleet)
