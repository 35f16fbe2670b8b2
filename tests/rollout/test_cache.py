import importlib.util

from evalfleet.envs.compiled import catalogue
from tests.support.scripts import run, script


def test_a_second_process_compiles_nothing_and_loads_no_compiler(tmp_path):
    has_mujoco = importlib.util.find_spec("mujoco")
    envs = [env for env in catalogue.BUILT_IN if has_mujoco or not env.endswith(("-v4", "-v5"))]
    source = f"""
        import sys
        import numba
        from numba.core import event
        import evalfleet as ef

        with event.install_recorder("numba:compile") as recorder, ef.local(workers=0) as fleet:
            for env in {envs}:
                for policy in (ef.MLP((3,)), ef.CTRNN(3)):
                    row = [0.1] * fleet.num_params(env, policy)
                    for engine in ("compiled", "gymnasium"):
                        fleet.evaluate(env, policy, row, episodes=40, max_steps=2, engine=engine)

            print('numba.np.linalg' in sys.modules)  # A part of the compiler

            @numba.njit
            def control():
                pass

            control()
        print(*{{event.data["dispatcher"].py_func.__name__ for _, event in recorder.buffer}})
    """
    run(script(tmp_path, source), tmp_path)
    assert run(script(tmp_path, source), tmp_path).stdout.split() == ["False", "control"]
