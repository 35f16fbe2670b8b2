"""MuJoCo tasks. Each module gives a reward and an observation; `physics` does the rest."""
