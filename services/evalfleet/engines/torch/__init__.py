"""Any environment, stepped in Python, with one torch forward pass for the batch.

`engine`, `actors`, `blueprint` and `cpu` run in a worker and do not import torch. The rest runs
where the device is.
"""

from evalfleet.engines.torch.cpu import OwnCpu
from evalfleet.engines.torch.engine import TorchEngine

__all__ = ["OwnCpu", "TorchEngine"]
