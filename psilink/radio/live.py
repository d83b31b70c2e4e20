"""A base station's port to GNU Radio."""

import numpy as np

from bs_encoder.radio_port import RadioFrame, RadioPort
from irs_decoder.controller import Controller
from irs_decoder.drivers.virtual import VirtualSurface
from irs_decoder.local import LocalIrs
from irs_decoder.runtime import Runtime
from psi_codecs.registry import Codecs
from shared.radio.burst import burst_samples
from shared.radio.pulses import pulse_of
from shared.radio.sockets import SampleSink, checked_address

FLUSH_SYMBOLS = 64  # of silence after each burst, which push it through a flowgraph's filters and the receiver


def live_port(codecs: Codecs, address: str, insecure: bool, samples_per_symbol: int) -> RadioPort:
    pulse, sink = pulse_of(samples_per_symbol), SampleSink(checked_address(address, insecure))

    def transmit(frame: RadioFrame) -> None:
        sink.send(np.pad(burst_samples(*frame, pulse), (0, FLUSH_SYMBOLS * samples_per_symbol)))

    return RadioPort(codecs.names_by_id(), transmit, LocalIrs(Controller(codecs, Runtime(), VirtualSurface())))
