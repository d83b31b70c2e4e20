"""The transport's baseline: a gRPC server that sends back the bytes it gets. Run as a module, with a port."""

import sys

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from psilink.parent import stop_with_parent
from shared.serving.addresses import LOOPBACK, address
from shared.serving.rpc.transport import new_server

SERVICE = "psilink.bench.Echo"

if __name__ == "__main__":
    stop_with_parent()
    server = new_server(8)
    handlers: "dict[str, grpc.RpcMethodHandler[bytes, bytes]]" = {
        "Unary": grpc.unary_unary_rpc_method_handler(lambda message, context: message),
        "Stream": grpc.stream_stream_rpc_method_handler(lambda messages, context: messages),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
    server.add_insecure_port(address(LOOPBACK, int(sys.argv[1])))
    server.start()
    server.wait_for_termination()
