"""A torch network learns to copy a rule, and is then scored as an ONNX file.

It needs the extras `torch` and `onnx`, and writes policy.onnx in the current folder.
"""

import torch
from torch import nn

import evalfleet as ef

ENV = "CartPole-v1"

torch.manual_seed(0)
torch.set_num_threads(1)
network = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
observations = 0.2 * torch.randn(1024, 4)
actions = (observations @ torch.tensor([0.1, 0.5, 5, 1]) > 0).long()
optimiser = torch.optim.Adam(network.parameters(), 0.02)
for _ in range(200):
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(observations), actions).backward()
    optimiser.step()

torch.onnx.export(network, (observations[:1],), "policy.onnx", dynamo=False)

with ef.local() as fleet:
    result = fleet.evaluate(ENV, ef.load("policy.onnx"), episodes=100)

print(f"fitness: {result.fitness[0]:.1f}, on the {result.engine} engine")
