"""One task's forward passes, where the device is. Its weights go there once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evalfleet.engines.device import Arrays, OutOfMemory
from evalfleet.engines.engine import describe
from evalfleet.engines.torch.blueprint import Facts
from evalfleet.engines.torch.model import Model
from evalfleet.engines.torch.models import aligned
from evalfleet.engines.torch.processor import Processor


class Inference:
    """Without arrays it only states the model's facts. The arrays are:

    - `cells`, `(candidates, cells)`.
    - `orders`, `(depth, 3, seats)`: for each row of a request its seat, its row of `cells`, and
      whether this is its episode's first step.
    - `inputs` and `outputs`, `(depth, seats, size)`: a request's rows, from the first on.
    """

    def __init__(self, processor: Processor, model: Model, arrays: Arrays) -> None:
        self.facts = Facts(model.cells, model.warning)
        if not arrays:
            return
        self._processor, self._model, self._arrays = processor, model, arrays
        cells = processor.upload_once(arrays["cells"])
        self._cells = aligned(cells) if processor.exact else cells
        self._memory = cells.new_zeros((arrays["orders"].shape[2], model.memory))
        self._most_rows = model.block or processor.room_for(4 * (2 * model.cells + model.scratch))
        self._gathered = b"", cells

    def __call__(self, slot: int, count: int) -> tuple[list[int], str]:
        """Fill in a request's outputs. Gives the seats for which the model raised, and a cause."""
        orders, inputs = self._arrays["orders"][slot], self._arrays["inputs"][slot]
        outputs = self._arrays["outputs"][slot]
        failed, cause, start, rows = [], "", 0, self._most_rows
        while start < count:
            part = slice(start, min(start + rows, count))
            size = part.stop - start
            try:
                outputs[part] = self._forward(orders[:, part], inputs[part])
            except torch.OutOfMemoryError as error:
                if size == 1:
                    raise OutOfMemory(str(error)[:300]) from None
                rows = self._most_rows = size // 2
                continue
            except (Exception, SystemExit) as error:
                self._processor.wait()
                if size > 1:  # Look for the rows that are to blame.
                    rows = size // 2
                    continue
                outputs[start], cause = np.nan, f"the policy raised {describe(error)}"
                failed.append(int(orders[0, start]))
            start, rows = part.stop, self._most_rows
        return failed, cause

    def _forward(self, orders: NDArray[np.int64], inputs: NDArray[Any]) -> NDArray[np.float32]:
        model, upload, count = self._model, self._processor.upload, len(inputs)
        if model.block and count < model.block:
            padded = np.minimum(np.arange(model.block), count - 1)
            orders, inputs = orders.take(padded, 1), inputs.take(padded, 0)
        cells = self._rows(orders[1])
        values = upload(inputs).to(torch.float32, copy=True)
        if not model.memory:
            return model.forward(cells, values, values[:, :0])[0].cpu().numpy()[:count]
        seats = upload(orders[0])
        memory = self._memory.index_select(0, seats)
        if orders[2].any():
            memory = torch.where(upload(orders[2] > 0)[:, None], model.remember(cells), memory)
        outputs, memory = model.forward(cells, values, memory)
        result = outputs.cpu().numpy()[:count]
        # Last of all, so that a pass that failed can be made again.
        self._memory.index_copy_(0, seats[:count], memory[:count])
        return result

    def _rows(self, rows: NDArray[np.int64]) -> Tensor:
        """A single row makes the model use one plain product, which rounds in its own way."""
        first, exact = int(rows[0]), self._processor.exact
        if len(rows) == 1 or (not exact and (rows == first).all()):
            return self._cells[first : first + 1]
        if not exact:  # A GPU copies fast, and its memory is shared.
            return self._cells.index_select(0, self._processor.upload(rows))
        if self._gathered[0] != (key := rows.tobytes()):
            self._gathered = key, self._cells.index_select(0, self._processor.upload(rows))
        return self._gathered[1]
