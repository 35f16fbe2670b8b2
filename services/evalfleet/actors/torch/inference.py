"""One task's forward passes, where the device is. Its weights go there once."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evalfleet.actors.torch.model_spec import ModelInfo, ModelSpec
from evalfleet.actors.torch.models import aligned
from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import Arrays, OutOfMemory
from evalfleet.spec.errors import describe


class Inference:
    """Without arrays it only states the model's `info`. The arrays are:

    - `cells`, `(candidates, cells)`.
    - `requests`, `(depth, 3, slots)`: for each row of a request its slot, its row of `cells`, and
      whether this is its episode's first step.
    - `inputs` and `outputs`, `(depth, slots, size)`: a request's rows, from the first on.
    """

    def __init__(self, processor: TorchProcessor, spec: ModelSpec, arrays: Arrays) -> None:
        model = processor.model(spec)
        self.info = ModelInfo(model.cells, model.warning)
        if not arrays:
            return
        self._processor, self._model, self._arrays = processor, model, arrays
        cells = processor.upload_once(arrays["cells"])
        self._cells = aligned(cells) if processor.exact else cells
        self._memory = cells.new_zeros((arrays["requests"].shape[2], model.memory))
        self._most_rows = model.block or processor.room_for(4 * (2 * model.cells + model.scratch))
        self._gathered = b"", cells

    def __call__(self, buffer: int, count: int) -> tuple[list[int], str]:
        """Fill in a request's outputs. Gives the slots for which the model raised, and a cause."""
        requests, inputs = self._arrays["requests"][buffer], self._arrays["inputs"][buffer]
        outputs = self._arrays["outputs"][buffer]
        failed, cause, start, rows = [], "", 0, self._most_rows
        while start < count:
            part = slice(start, min(start + rows, count))
            size = part.stop - start
            try:
                outputs[part] = self._forward(requests[:, part], inputs[part])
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
                failed.append(int(requests[0, start]))
            start, rows = part.stop, self._most_rows
        return failed, cause

    def _forward(self, requests: NDArray[np.int64], inputs: NDArray[Any]) -> NDArray[np.float32]:
        model, upload, count = self._model, self._processor.upload, len(inputs)
        if model.block and count < model.block:
            padded = np.minimum(np.arange(model.block), count - 1)
            requests, inputs = requests.take(padded, 1), inputs.take(padded, 0)
        cells = self._rows(requests[1])
        values = upload(inputs).to(torch.float32, copy=True)
        if not model.memory:
            return model.forward(cells, values, values[:, :0])[0].cpu().numpy()[:count]
        slots = upload(requests[0])
        memory = self._memory.index_select(0, slots)
        if requests[2].any():
            memory = torch.where(upload(requests[2] > 0)[:, None], model.remember(cells), memory)
        outputs, memory = model.forward(cells, values, memory)
        result = outputs.cpu().numpy()[:count]
        # Last of all, so that a pass that failed can be made again.
        self._memory.index_copy_(0, slots[:count], memory[:count])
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
