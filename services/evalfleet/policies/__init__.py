"""Policy architectures: how a row of weights is laid out."""

from evalfleet.policies.chain import Chain
from evalfleet.policies.cnn import CNN
from evalfleet.policies.compiled import Compiled
from evalfleet.policies.ctrnn import CTRNN
from evalfleet.policies.forward import forward
from evalfleet.policies.masks import Mask
from evalfleet.policies.mlp import MLP
from evalfleet.policies.module import TorchModule, register_module
from evalfleet.policies.own import Custom
from evalfleet.policies.recurrent import GRU, LSTM, Elman
from evalfleet.policies.rows import load_row, to_row
from evalfleet.policies.stages import Conv, Dense, MaxPool, Recurrent, Rescale
from evalfleet.policies.team import Team
from evalfleet.policies.wrappers import Contextual, Gaussian, Normalized

__all__ = [
    "CNN",
    "CTRNN",
    "GRU",
    "LSTM",
    "MLP",
    "Chain",
    "Compiled",
    "Contextual",
    "Conv",
    "Custom",
    "Dense",
    "Elman",
    "Gaussian",
    "Mask",
    "MaxPool",
    "Normalized",
    "Recurrent",
    "Rescale",
    "Team",
    "TorchModule",
    "forward",
    "load_row",
    "register_module",
    "to_row",
]
