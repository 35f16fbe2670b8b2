"""What the first release knows of a job's spec. Later ones refuse what they do not know."""

from typing import Any

from evalfleet.v1 import job_pb2

# The highest number in each message and enum. This is history, and never changes.
_LAST_NUMBERS = {
    **{"JobSpec": 29, "Lineage": 5, "Bookmark": 3, "InfoValue": 2, "Atari": 5, "Duration": 2},
    **{"Policy": 11, "Normalized": 5, "Gaussian": 2, "Contextual": 2, "Team": 1, "Member": 2},
    **{"Mlp": 5, "Ctrnn": 15, "Elman": 5, "Gru": 4, "Lstm": 4, "Cnn": 6, "TorchModule": 3},
    **{"Mask": 3, "Engine": 4, "Actions": 2, "Reduction": 5, "Priority": 3},
    **{"Activation": 2, "Output": 2, "Bounds": 4, "MaskKind": 4},
}


def unknown_in(spec: job_pb2.JobSpec) -> str | None:
    """The name of a field that the first release would ignore or misread."""
    if '"$' in spec.env_kwargs_json:  # The mark of a tuple or an array
        return "env_kwargs"
    messages: list[Any] = [spec]
    for message in messages:
        last = _LAST_NUMBERS[message.DESCRIPTOR.name]
        for field, value in message.ListFields():
            if field.number > last:
                return str(field.name)
            if kind := field.message_type or field.enum_type:
                values = value if isinstance(field.default_value, list) else [value]
                if field.message_type:
                    messages += values
                elif max(values) > _LAST_NUMBERS[kind.name]:
                    return str(field.name)
    return None
