"""Policy architectures: how a row of weights is laid out, and (in `kernels`) how it acts."""

from evalfleet.policies.cnn import CNN
from evalfleet.policies.ctrnn import CTRNN
from evalfleet.policies.masks import Mask
from evalfleet.policies.mlp import MLP
from evalfleet.policies.module import TorchModule, register_module
from evalfleet.policies.recurrent import GRU, LSTM, Elman
from evalfleet.policies.rows import load_row, to_row

__all__ = [
    "CNN",
    "CTRNN",
    "GRU",
    "LSTM",
    "MLP",
    "Elman",
    "Mask",
    "TorchModule",
    "load_row",
    "register_module",
    "to_row",
]
