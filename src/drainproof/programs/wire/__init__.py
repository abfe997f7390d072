"""gRPC servers from the `.proto` files here. After changing one, run `python -m drainproof.programs.wire`.

They are compiled to descriptors. Generated modules would refuse any protobuf older than their compiler.
"""

import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

DESCRIPTORS = Path(__file__).with_name("descriptors.binpb")

# Threads start on demand, and each waiting call holds one.
THREADS = 1024

Fields = Mapping[str, Any]
Handler = Callable[[str, Any, grpc.ServicerContext], Any]


@cache
def _pool() -> DescriptorPool:
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString(DESCRIPTORS.read_bytes()).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool


def methods(service: str) -> list[MethodDescriptor]:
    return list(_pool().FindServiceByName(service).methods)


def listens(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def serve(path: str, services: list[str], answer: Handler) -> grpc.Server:
    """`answer(method, request, context)` gives the fields of the response, or an iterator of them."""
    server = grpc.server(ThreadPoolExecutor(THREADS))
    for service in services:
        handlers = {method.name: _handler(method, answer) for method in methods(service)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
    server.add_insecure_port(f"unix:{path}")
    server.start()
    return server


def _handler(method: MethodDescriptor, answer: Handler) -> "grpc.RpcMethodHandler[Any, Any]":
    decode = GetMessageClass(method.input_type).FromString

    def encode(fields: Fields) -> bytes:
        return GetMessageClass(method.output_type)(**fields).SerializeToString()

    def respond(request: Any, context: grpc.ServicerContext) -> Fields | Iterator[Fields]:
        return answer(method.name, request, context) or {}

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(respond, decode, encode)
    return grpc.unary_unary_rpc_method_handler(respond, decode, encode)
