"""The gRPC services and messages, from the protos' descriptors and comments."""

import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    MethodDescriptorProto,
)

from scripts.reference import ROOT
from scripts.reference.markdown import code, table

INTRODUCTION = """\
# gRPC API

This is the package `evalfleet.v1`, from [`protos/`](../../protos/evalfleet/v1).
[Call the service over gRPC](../how-to/call-the-service-over-grpc.md) has examples and the status
codes."""

PACKAGE = ".evalfleet.v1."
# A comment is addressed by field numbers and indices. Methods, fields and values are all field 2.
MEMBERS = 2


def page() -> Iterator[str]:
    yield INTRODUCTION
    for file in sorted(_descriptors(), key=lambda file: file.name):
        yield f"## {Path(file.name).name}"
        yield from _definitions(file)


def _descriptors() -> list[FileDescriptorProto]:
    with tempfile.NamedTemporaryFile() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT / 'protos'}"]
        flags = ["--include_source_info", f"--descriptor_set_out={out.name}"]
        subprocess.run([*protoc, *flags, *ROOT.glob("protos/**/*.proto")], check=True)
        return list(FileDescriptorSet.FromString(out.read()).file)


def _definitions(file: FileDescriptorProto) -> Iterator[str]:
    comments = {
        tuple(location.path): textwrap.dedent(location.leading_comments).strip()
        for location in file.source_code_info.location
    }

    def section(
        path: tuple[int, int], name: str, headings: list[str], rows: list[list[str]]
    ) -> list[str]:
        explained = [[*row, comments[*path, MEMBERS, k]] for k, row in enumerate(rows)]
        return [f"### {name}", comments[path], table([*headings, "Meaning"], explained)]

    for index, service in enumerate(file.service):
        rows = [_method(method) for method in service.method]
        path = file.SERVICE_FIELD_NUMBER, index
        yield from section(path, service.name, ["Method", "Request", "Response"], rows)
    for index, message in enumerate(file.message_type):
        rows = [[code(f.name), str(f.number), _type(f, message)] for f in message.field]
        path = file.MESSAGE_TYPE_FIELD_NUMBER, index
        yield from section(path, message.name, ["Field", "Number", "Type"], rows)
    for index, enum in enumerate(file.enum_type):
        rows = [[code(value.name), str(value.number)] for value in enum.value]
        yield from section(
            (file.ENUM_TYPE_FIELD_NUMBER, index), enum.name, ["Value", "Number"], rows
        )


def _method(method: MethodDescriptorProto) -> list[str]:
    request = "stream " * method.client_streaming + _link(method.input_type)
    response = "stream " * method.server_streaming + _link(method.output_type)
    return [code(method.name), request, response]


def _type(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    for entry in message.nested_type:
        if entry.options.map_entry and field.type_name.endswith(f".{entry.name}"):
            return "map from {} to {}".format(*(_type(part, entry) for part in entry.field))
    scalar = field.Type.Name(field.type).removeprefix("TYPE_").lower()
    name = _link(field.type_name) if field.type_name else scalar
    if field.label == field.LABEL_REPEATED:
        return f"repeated {name}"
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, in oneof `{message.oneof_decl[field.oneof_index].name}`"
    return name


def _link(full_name: str) -> str:
    name = full_name.rpartition(".")[2]
    return f"[{name}](#{name.lower()})" if full_name.startswith(PACKAGE) else full_name[1:]
