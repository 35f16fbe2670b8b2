"""Builds a spec's model, tries it out, and settles how many rows it takes at once.

On a CPU the last bits of a row's result depend on the size of its batch. So there every pass has
the same number of rows, which follows from the network alone, and is padded if need be.
"""

import torch
from torch import Tensor

from evalfleet.actors.torch import builtin
from evalfleet.actors.torch.convolutional import Convolutional
from evalfleet.actors.torch.errors import is_out_of_memory
from evalfleet.actors.torch.model import Model
from evalfleet.actors.torch.model_spec import ModelSpec
from evalfleet.actors.torch.modules import Batched
from evalfleet.policies import CNN, TorchModule
from evalfleet.spec.errors import InvalidJobError, describe

LARGEST_BLOCK = 128
# A multiple of every vector length, so that no value falls to an operation's scalar tail. The
# built-in policies use no operation whose tail rounds differently.
SMALLEST_MODULE_BLOCK = 32
BLOCK_CELLS = 2**20  # Larger blocks leave the cache, and their padding is dear.
MOST_BLOCK_INPUTS = 1024
ALIGNMENT = 16  # In values. A matrix product's path depends on its operands' addresses.


def build(spec: ModelSpec, device: torch.device, exact: bool) -> Model:
    """Raises InvalidJobError if the network cannot be built or run."""
    if spec.layout:
        model = builtin.build(spec.layout, device)
        if exact:
            _set_block(model, _block_for(model))
        return model
    try:
        return _from_module(spec, device, exact)
    except (Exception, SystemExit) as error:
        if isinstance(error, InvalidJobError) or is_out_of_memory(error):
            raise
        raise InvalidJobError(f"policy: the module could not be run: {describe(error)}") from None


def aligned(cells: Tensor) -> Tensor:
    """A copy in which every row starts on a cache line."""
    return torch.nn.functional.pad(cells, (0, ALIGNMENT - cells.shape[1] % ALIGNMENT))


def _from_module(spec: ModelSpec, device: torch.device, exact: bool) -> Model:
    policy, shape, outputs = spec.policy, spec.shape, spec.outputs
    # Seeded, so that what a factory draws and a row does not hold is the same in every process.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if isinstance(policy, CNN):
            module = Convolutional(policy, shape, spec.pixels, outputs)
        else:
            assert isinstance(policy, TorchModule)
            module = policy.build(shape, outputs)
    model = Batched(module, shape, outputs, device)

    one = _trial(model, 1, device)
    if not torch.allclose(_run(model, *one), _run(model, *one), 1e-5, 1e-7, equal_nan=True):
        raise InvalidJobError(
            "policy: the module gave two answers to one input. It may not draw random numbers, "
            "and must keep its state in what initial_state and forward give"
        )
    block = _block_for(model)
    small = block >= SMALLEST_MODULE_BLOCK and model.inputs <= MOST_BLOCK_INPUTS
    try:
        if exact:
            _set_block(model, block if small else 1)
        else:
            _run(model, *_trial(model, 2, device))
    except Exception as error:
        if is_out_of_memory(error):
            raise
        model.block = 1
        model.warning = f"the module runs a row at a time, since vmap fails: {describe(error)}"
    return model


def _block_for(model: Model) -> int:
    """A power of two, so that whole blocks make up the default batch."""
    return min(1 << max(BLOCK_CELLS // model.cells, 1).bit_length() - 1, LARGEST_BLOCK)


def _set_block(model: Model, block: int) -> None:
    """A model whose rows depend on their place in the block gets a row at a time."""
    model.block = block
    if block > 1:
        trial = _trial(model, block, torch.device("cpu"))
        moved = _run(model, *(part.roll(1, 0) for part in trial)).roll(-1, 0)
        if not torch.allclose(_run(model, *trial), moved, 0, 0, equal_nan=True):
            model.block = 1


def _trial(model: Model, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    random = torch.Generator().manual_seed(0)
    cells = model.sample() * (0.5 + torch.rand(count, model.cells, generator=random))
    inputs = torch.rand(count, model.inputs, generator=random)
    return aligned(cells).to(device), inputs.to(device)


def _run(model: Model, cells: Tensor, inputs: Tensor) -> Tensor:
    """Two steps, so that the memory takes part."""
    memory = model.remember(cells).clone() if model.memory else inputs[:, :0]
    _, memory = model.forward(cells, inputs.clone(), memory)
    return torch.cat(model.forward(cells, inputs.clone(), memory), 1)
