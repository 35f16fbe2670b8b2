"""The Python API and a job's options, from signatures and docstrings as griffe reads them."""

import functools
import re
from collections.abc import Iterator
from typing import Any

import click
import griffe

from scripts.reference import ROOT
from scripts.reference.markdown import code, fenced, table

INTRODUCTION = """\
# Python API

This page lists every name that `evalfleet`, `evalfleet.evolve` and `evalfleet.sb3` export.
Everything else in the package is private. [Job options](options.md) describes the type `Options`.
In shapes, `candidates` is the number of rows of weights and `n` is the length of a row."""

MODULES = ("evalfleet", "evalfleet.evolve", "evalfleet.sb3")
# Members with no leading underscore that only the package's own parts use.
INTERNAL = re.compile(
    "build|columns|digest_with|learnt_bytes|links?|network|of|of_sums|sizes|structure|.*_json"
    "|code|leaves|of_code|one_for_each_set_of_names|per|row_size|takes_weights"
)


def page() -> Iterator[str]:
    yield INTRODUCTION
    for path in MODULES:
        module = _find(path)
        members = {str(name): _export(module, str(name)) for name in module.exports}
        members.pop("Options", None)  # It has a page of its own.
        names = sorted(members, key=str.lower)
        yield f"## Module {path}"
        yield ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        for name in names:
            yield f"### {name}"
            yield from _describe(members[name])


def options_page() -> Iterator[str]:
    options = _find("evalfleet.spec.options.Options")
    introduction, attributes = options.docstring.parsed
    meanings = {attribute.name: attribute.description for attribute in attributes.value}
    if missing := [name for name in options.attributes if name not in meanings]:
        raise click.ClickException(f"The docstring of Options has no entry for {missing}.")
    yield "# Job options"
    yield introduction.value
    rows = [(code(k), code(v.annotation), meanings[k]) for k, v in options.attributes.items()]
    yield table(["Option", "Type", "Meaning"], rows)


@functools.cache
def _package() -> Any:
    return griffe.load("evalfleet", search_paths=[ROOT / "services"], docstring_parser="google")


def _find(path: str) -> Any:
    return _package().modules_collection[path]


def _export(module: Any, name: str) -> Any:
    member = module[name]
    return member[name] if member.is_module else member  # A module hides a function of its name.


def _describe(member: Any) -> Iterator[str]:
    if member.is_function:
        yield fenced(_signature(member.name, member))
    elif member.is_class and _is_built_by_callers(member):
        yield fenced(_signature(member.name, member, returns=False))
    if member.is_class and (bases := [b.name for b in member.mro() if _is_exported(b)]):
        yield f"A subclass of [`{bases[0]}`](#{bases[0].lower()})."
    yield from _docstring(member)
    if member.is_class:
        yield from _members(member)


def _is_built_by_callers(cls: Any) -> bool:
    is_argument = any(base.name in ("Policy", "Stage", "Sweep") for base in cls.mro())
    return is_argument or any(section.kind == "parameters" for section in _sections(cls))


def _is_exported(cls: Any) -> bool:
    return any(cls.name in map(str, _find(path).exports) for path in MODULES)


def _sections(member: Any) -> list[Any]:
    return member.docstring.parse(warnings=False) if member.docstring else []


def _docstring(member: Any) -> Iterator[str]:
    for section in _sections(member):
        if section.kind == "text":
            yield re.sub(r"`docs/([\w/-]+\.md)`", r"[docs/\1](../\1)", section.value)
        elif section.kind == "raises":
            rows = [(_listed(error.annotation), error.description) for error in section.value]
            yield table(["Raises", "When"], rows)
        elif section.kind in ("parameters", "attributes"):
            rows = [(_listed(_names(entry)), entry.description) for entry in section.value]
            yield table(["Argument" if section.kind == "parameters" else "Field", "Meaning"], rows)
        else:
            raise click.ClickException(f"{member.path}: cannot show a {section.kind} section.")


def _names(entry: Any) -> str:
    """One entry may describe `a, b, c`, which griffe reads as the name `a,` and a type."""
    return f"{entry.name} {entry.annotation}" if entry.name.endswith(",") else str(entry.name)


def _listed(names: object) -> str:
    return ", ".join(map(code, re.findall(r"\w+", str(names))))


def _members(cls: Any) -> Iterator[str]:
    """Its methods and the fields that no table has shown, less those of exported base classes."""
    shown = {name for base in cls.mro() if _is_exported(base) for name in base.all_members}
    shown |= {
        name
        for section in _sections(cls)
        if section.kind in ("parameters", "attributes")
        for entry in section.value
        for name in re.findall(r"\w+", _names(entry))
    }
    if _is_built_by_callers(cls):
        shown |= {parameter.name for parameter in cls.parameters}
    members = [
        member
        for name, member in cls.all_members.items()
        if re.match("[a-z]", name) and name not in shown and not INTERNAL.fullmatch(name)
    ]
    if fields := [member for member in members if member.is_attribute]:
        yield f"{'Other fields' if shown else 'Fields'}: {', '.join(map(_field, fields))}."
        yield from (f"`{f.name}`: {f.docstring.value}" for f in fields if f.docstring)
    for method in (member for member in members if member.is_function):
        yield f"#### {cls.name}.{method.name}"
        yield fenced("async " * ("async" in method.labels) + _signature(method.name, method))
        yield from _docstring(method)


def _field(field: Any) -> str:
    return code(f"{field.name}: {field.annotation}" if field.annotation else field.name)


def _signature(name: str, function: Any, returns: bool = True) -> str:
    parts: list[str] = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value, "")
        if parameter.kind.value == "keyword-only" and not any(p.startswith("*") for p in parts):
            parts.append("*")
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = "" if stars or parameter.default is None else f" = {parameter.default}"
        parts.append(stars + parameter.name + annotation + default)
    result = f" -> {function.returns}" if returns else ""
    line = f"{name}({', '.join(parts)}){result}"
    lines = "".join(f"    {part},\n" for part in parts)
    return line if len(line) <= 100 else f"{name}(\n{lines}){result}"
