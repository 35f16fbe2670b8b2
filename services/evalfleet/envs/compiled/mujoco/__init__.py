"""MuJoCo tasks. Each module gives a reward and an observation; `task` and `physics` do the rest."""
