"""Policy architectures: how a row of weights is laid out, and (in `kernels`) how it acts."""

from evalfleet.policies.ctrnn import CTRNN
from evalfleet.policies.masks import Mask
from evalfleet.policies.mlp import MLP

__all__ = ["CTRNN", "MLP", "Mask"]
