"""Imports point one way, and the types in public signatures are public."""

import dataclasses
import graphlib
import importlib
import inspect
import typing

import grimp
import pytest

from evalfleet import Policy
from evalfleet.policies.stages import Stage

PUBLIC = ["evalfleet", "evalfleet.evolve", "evalfleet.sb3"]


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("evalfleet", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "evalfleet.client.racing" in imports["evalfleet.client.fleet"]
    graphlib.TopologicalSorter(imports).prepare()  # Its CycleError lists the circle.


def exported(package):
    module = importlib.import_module(package)
    return {name: getattr(module, name) for name in module.__all__}


def classes_in(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("evalfleet."):
        yield annotation
    for part in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from classes_in(part)


def annotations_of(thing):
    """A function's, or those of a class's public fields and methods."""
    if inspect.isfunction(thing):
        return typing.get_type_hints(thing).values()
    is_record = dataclasses.is_dataclass(thing) or hasattr(thing, "_fields")
    fields = typing.get_type_hints(thing) if is_record else {}
    found = [hint for name, hint in fields.items() if not name.startswith("_")]
    if issubclass(thing, Policy | Stage):  # It is data. Its methods are for the workers.
        return found
    for name, member in inspect.getmembers(thing):
        member = getattr(member, "fget", getattr(member, "__func__", member))
        is_ours = inspect.isfunction(member) and member.__module__.startswith("evalfleet.")
        if is_ours and not name.startswith("_"):
            found += annotations_of(member)
    return found


@pytest.mark.parametrize("package", PUBLIC)
def test_each_class_in_a_public_signature_is_exported(package):
    public = [*exported("evalfleet").values(), *exported(package).values()]
    missing = {
        f"{used.__module__}.{used.__name__}, in {name}"
        for name, thing in exported(package).items()
        for annotation in annotations_of(thing)
        for used in classes_in(annotation)
        if used not in public
    }
    assert sorted(missing) == []
