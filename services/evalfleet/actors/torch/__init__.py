"""One torch forward pass for all slots.

`actor` and `model_spec` run in a worker and do not import torch. The rest runs where the device is.
"""
