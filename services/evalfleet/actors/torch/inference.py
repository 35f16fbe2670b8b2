"""One task's forward passes, where the device is. Its weights go there once."""

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evalfleet.actors.torch.errors import is_out_of_memory
from evalfleet.actors.torch.model_spec import ModelInfo, ModelSpec
from evalfleet.actors.torch.models import aligned
from evalfleet.actors.torch.processor import TorchProcessor
from evalfleet.devices.device import Arrays, OutOfMemory, Work
from evalfleet.spec.errors import describe


class _Pass(NamedTuple):
    """What a model is called with, and the slots whose memory that is."""

    cells: Tensor
    values: Tensor
    memory: Tensor
    slots: Tensor | None


class Inference(Work):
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
        self._gathered, self._digests = (b"", cells), dict[int, bytes]()

    def __call__(self, buffer: int, count: int) -> tuple[list[int], str]:
        """Fill in a request's outputs. Gives the slots for which the model raised, and a cause."""
        requests, outputs = self._arrays["requests"][buffer], self._arrays["outputs"][buffer]
        failed, cause, start, rows = [], "", 0, self._most_rows
        while start < count:
            part = slice(start, min(start + rows, count))
            size = part.stop - start
            try:
                outputs[part] = self._forward(requests[:, part], buffer, start)
            except (Exception, SystemExit) as error:
                self._processor.wait()
                if is_out_of_memory(error):
                    if size == 1:
                        raise OutOfMemory(str(error)[:300]) from None
                    self._processor.release_cache()
                    rows = self._most_rows = size // 2
                    continue
                if size > 1:  # Look for the rows that are to blame.
                    rows = size // 2
                    continue
                outputs[start], cause = np.nan, f"the policy raised {describe(error)}"
                failed.append(int(requests[0, start]))
            start, rows = part.stop, self._most_rows
        return failed, cause

    def merge_key(self, buffer: int, count: int) -> Hashable:
        """Rows of one candidate are merged only with that candidate's, to keep their plain product.

        A lone episode may be the suspect of a crash, which must not be charged to others.
        """
        if self._model.block or count == 1:
            return None
        rows = self._arrays["requests"][buffer, 1, :count]
        if (rows != (row := int(rows[0]))).any():
            return self._model, None
        if row not in self._digests:
            self._digests[row] = hashlib.sha256(self._arrays["cells"][row].tobytes()).digest()
        return self._model, self._digests[row]

    @staticmethod
    def merged(requests: Sequence[tuple["Inference", tuple[int, ...]]]) -> list[Any] | None:
        """One pass. A request's inputs travel to the device while the next one's are readied."""
        first, counts = requests[0][0], [count for _, (_, count) in requests]
        if sum(counts) > first._most_rows:
            return None
        try:
            passes = [
                work._pass(work._arrays["requests"][buffer, :, :count], buffer, 0)
                for work, (buffer, count) in requests
            ]
            cells, values, memory, _ = zip(*passes, strict=True)
            weights = cells[0] if len(cells[0]) == 1 else torch.cat(cells)
            outputs, kept = first._model.forward(weights, torch.cat(values), torch.cat(memory))
            parts = zip(outputs.cpu().split(counts), kept.split(counts), strict=True)  # type: ignore[no-untyped-call]
        except (Exception, SystemExit):
            first._processor.wait()
            first._most_rows = max(sum(counts) // 2, max(counts))
            return None
        for (work, (buffer, count)), one, (own, memory) in zip(
            requests, passes, parts, strict=True
        ):
            work._arrays["outputs"][buffer, :count] = own.numpy()
            work._keep(one, memory, count)
        return [([], "")] * len(requests)

    def _forward(self, requests: NDArray[np.int64], buffer: int, start: int) -> NDArray[np.float32]:
        one, count = self._pass(requests, buffer, start), requests.shape[1]
        outputs, memory = self._model.forward(one.cells, one.values, one.memory)
        result = outputs.cpu().numpy()[:count]
        self._keep(one, memory, count)  # Last of all, so that a pass that failed can be made again.
        return result

    def _pass(self, requests: NDArray[np.int64], buffer: int, start: int) -> _Pass:
        """For these requests, whose inputs are in that buffer from `start` on."""
        model, upload, count = self._model, self._processor.upload, requests.shape[1]
        inputs = self._arrays["inputs"][buffer, start : start + count]
        if model.block and count < model.block:
            padded = np.minimum(np.arange(model.block), count - 1)
            requests, inputs = requests.take(padded, 1), inputs.take(padded, 0)
        cells = self._rows(requests[1])
        values = upload(inputs).to(torch.float32, copy=True)
        if not model.memory:
            return _Pass(cells, values, values[:, :0], None)
        slots = upload(requests[0])
        memory = self._memory.index_select(0, slots)
        if requests[2].any():
            memory = torch.where(upload(requests[2] > 0)[:, None], model.remember(cells), memory)
        return _Pass(cells, values, memory, slots)

    def _keep(self, made: _Pass, memory: Tensor, count: int) -> None:
        if made.slots is not None:
            self._memory.index_copy_(0, made.slots[:count], memory[:count])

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
