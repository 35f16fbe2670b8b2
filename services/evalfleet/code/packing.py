"""Packs a user's objects for a job. It loads cloudpickle only when it is called."""

import pickle
from collections.abc import Collection, Sequence

from evalfleet.code import libraries
from evalfleet.spec.code import Code


def pack(field: str, objects: Sequence[object], env_modules: Collection[str] = ()) -> Code:
    """Each object is pickled on its own, so that a worker can make a fresh copy of any one.

    What the user's own modules define is copied. What libraries and `env_modules` define is
    pickled by its name, since the workers have those.
    """
    from evalfleet.code import pickling

    shared = pickling.Shared(env_modules)
    pickles = [
        pickling.pickled(f"{field}[{place}]" if len(objects) > 1 else field, one, shared)
        for place, one in enumerate(objects)
    ]
    data = pickle.dumps((pickles, [bytes(buffer) for buffer in shared.buffers]))
    return Code.of(field, data, libraries.used_by(shared.installed))
