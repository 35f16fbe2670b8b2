"""The MuJoCo tasks on MuJoCo Warp, in the waves of a CUDA rollout. Only `loop` runs in a worker."""
