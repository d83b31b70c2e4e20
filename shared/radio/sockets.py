"""Samples to and from GNU Radio's ZeroMQ blocks: complex float32, with no tags."""

import logging
import re
from collections.abc import Iterator

import numpy as np
import zmq

from shared.arrays import Complexes
from shared.errors import InputError, NodeError
from shared.link.outcomes import NotApplied, Outcome
from shared.serving import addresses
from shared.serving.tls import is_loopback

SAMPLE = np.dtype("<c8")
SEND_TIMEOUT_MS = 2000
QUEUED_MESSAGES, MAX_MESSAGE_BYTES = 16, 1 << 24

log = logging.getLogger("psilink")


def checked_address(address: str, insecure: bool) -> str:
    """`tcp://HOST:PORT`, from that or from HOST:PORT."""
    if (
        not (parts := re.fullmatch(r"(?:tcp://)?\[?([\w.:*-]+?)\]?:(\d{1,5})", address))
        or not 0 < int(parts[2]) < 65536
    ):
        raise InputError(f"a radio's address is tcp://HOST:PORT, not {address!r}")
    host = addresses.LOOPBACK if parts[1] == "localhost" else parts[1]
    if not (insecure or is_loopback(host)):
        raise InputError(
            f"samples at {host} have no TLS, so anyone who can reach them can move the surface: "
            "use 127.0.0.1, or give --insecure on a network that you trust"
        )
    return f"tcp://{addresses.address(host, int(parts[2]))}"


def _socket(kind: int, address: str) -> "zmq.Socket[bytes]":
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger, socket.hwm, socket.ipv6 = 0, QUEUED_MESSAGES, "[" in address
    return socket


class SampleSink:
    """A PUSH socket, to which a ZMQ PULL Source connects."""

    def __init__(self, address: str) -> None:
        self._socket, self._address = _socket(zmq.PUSH, address), address
        self._socket.sndtimeo = SEND_TIMEOUT_MS
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            raise NodeError(f"cannot listen on {address}: {error.strerror}") from None

    def send(self, samples: Complexes) -> None:
        try:
            self._socket.send(samples.astype(SAMPLE, copy=False).tobytes())
        except zmq.Again:
            raise NotApplied(Outcome.UNREACHABLE, f"no flowgraph takes the samples at {self._address}") from None


def received_samples(address: str) -> Iterator[Complexes]:
    """From a ZMQ PUSH Sink, whenever one is there. Samples that are not numbers become zeros."""
    with _socket(zmq.PULL, address) as socket:
        socket.maxmsgsize = MAX_MESSAGE_BYTES
        socket.connect(address)
        was_clean = True
        for message in iter(socket.recv, None):
            samples = np.frombuffer(message, SAMPLE, len(message) // SAMPLE.itemsize)
            is_finite = np.isfinite(samples)
            is_clean = bool(is_finite.all()) and not len(message) % SAMPLE.itemsize
            if was_clean and not is_clean:
                log.warning("the radio sent NaN, infinity, or something other than complex float32 with no tags")
            was_clean = is_clean
            yield samples if is_clean else np.where(is_finite, samples, 0)
