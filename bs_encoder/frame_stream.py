"""Frames on a gRPC stream, several to a message while the IRS has others to work on."""

from collections import deque

from shared.serving.rpc import irs_pb2, irs_pb2_grpc
from shared.serving.rpc.frame_messages import MAX_FRAMES_A_MESSAGE
from shared.serving.rpc.transport import Duplex

MAX_GROUP_BYTES = 64 * 1024


class FrameStream(Duplex[irs_pb2.Frame, irs_pb2.Ack]):
    """A message costs about as much as decoding a frame. So frames wait until they are as many as the IRS still has."""

    def __init__(self, stub: irs_pb2_grpc.IrsStub) -> None:
        super().__init__(stub.Apply)
        self._waiting, self._waiting_bytes = list[irs_pb2.Frame](), 0
        self._written, self._acks = 0, deque[irs_pb2.Ack]()  # frames that await `get`, and the answers that have come

    def put(self, request: irs_pb2.Frame) -> None:
        size_bytes = request.ByteSize()
        if self._waiting_bytes + size_bytes > MAX_GROUP_BYTES:
            self._write()
        self._waiting.append(request)
        self._waiting_bytes += size_bytes
        if len(self._waiting) >= min(self._written, MAX_FRAMES_A_MESSAGE):
            self._write()

    def get(self) -> irs_pb2.Ack:
        if len(self._waiting) >= self._written:
            self._write()
        if not self._acks:
            ack = super().get()
            self._acks.extend([ack, *ack.later])
        self._written -= 1
        return self._acks.popleft()

    def _write(self) -> None:
        if self._waiting:
            first, *later = self._waiting
            first.later.extend(later)
            super().put(first)
            self._written += len(self._waiting)
            self._waiting, self._waiting_bytes = [], 0
