"""A client made from proto/ alone, with no psilink: python examples/send_from_proto.py [HOST:PORT]

It needs grpcio-tools. In another language, run protoc on the same file.
"""

import sys
from pathlib import Path

import grpc

sys.path.append(str(Path(__file__).parent.parent / "proto"))
messages, services = grpc.protos_and_services("base_station.proto")

request = messages.SendRequest(
    rows=16,
    cols=16,
    bits=4,
    phases_rad=[0.4 * row + 1.1 * col for row in range(16) for col in range(16)],
    options=messages.SendOptions(snr_db=15, max_loss_db=1),
)
target = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:50051"
with grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel:
    (result,) = services.BaseStationStub(channel).Send(request, timeout=30).maps
print(f"{result.outcome} in {result.symbols} symbols, losing {result.gain_loss_db:.2f} dB")
