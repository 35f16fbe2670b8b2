import pytest

from evalfleet.cli.video import _make

FREE = -1


@pytest.mark.parametrize(
    ("env_id", "kwargs", "follows"),
    [
        ("Hopper-v5", {}, True),
        ("Hopper-v5", {"camera_id": FREE}, False),
        ("Reacher-v5", {}, False),  # It goes nowhere, and its model has no such camera.
    ],
)
def test_the_camera_follows_a_mujoco_robot(env_id, kwargs, follows, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.setenv("DISPLAY", "")  # Nothing is drawn, so EGL is not needed.
    with _make(env_id, {"env_kwargs": kwargs}, (), seed=0) as env:
        robot = env.unwrapped
        expected = robot.model.camera("track").id if follows else FREE
        assert robot.mujoco_renderer.camera_id == expected
