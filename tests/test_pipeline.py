"""The window of frames in flight, and sending again."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import WatchedIrs, pipeline, spoiling

from bs_encoder.frame_stream import FrameStream
from psilink import Simulator
from shared.link.frames import Answer
from shared.link.simulated import MAX_WINDOW
from shared.serving.rpc.irs_pb2 import Ack, Frame


def test_a_file_fills_the_window_and_gives_what_one_frame_at_a_time_gives(maps):
    states, near, far = maps(count=120), WatchedIrs(), WatchedIrs()
    near.round_trip_s = 0
    one_at_a_time, windowed = (irs.send(states, fading="block", snr_db=10) for irs in (near, far))
    assert (near.most_in_flight, far.most_in_flight) == (1, MAX_WINDOW)
    assert windowed.summary()["resent_maps"] > 0
    assert windowed.receipts == one_at_a_time.receipts
    assert np.array_equal(far.writes, near.writes)


def test_the_surface_ends_on_the_last_map_when_one_in_the_window_goes_again(maps):
    states, irs = maps("los", 9), WatchedIrs(spoiling(7))
    delivery = irs.send(states)
    assert [receipt.frames for receipt in delivery.receipts] == [1] * 6 + [2] + [1] * 2
    assert np.array_equal(irs.writes[-3:], delivery.states[-3:])


def test_no_map_after_a_failed_one_reaches_the_surface(maps):
    irs = WatchedIrs()

    def apply(states):
        irs.writes.append(states)
        if len(irs.writes) == 4:
            raise OSError("unplugged")

    irs.simulator.driver.apply = apply
    delivery = irs.send(maps(count=9), symbols=30)
    assert (len(delivery.states), delivery.failure.outcome) == (3, "surface_fault")
    assert delivery.failure.surface_moved
    assert (len(irs.frames), irs.answers, len(irs.writes)) == (9, 9, 4)


def test_the_first_map_lands_before_the_others_are_encoded(maps):
    irs, read = WatchedIrs(), []
    sending = pipeline(irs.simulator, maps(count=20), 4, irs)
    sending.read = lambda *span, original=sending.read: read.append(len(irs.writes)) or original(*span)
    sending.run()
    assert read[:2] == [0, 1]


def test_a_map_that_lands_badly_goes_again_before_the_next_and_all_symbols_count(maps):
    irs = WatchedIrs(spoiling(1))
    delivery = irs.send(maps("los", 2), max_loss_db=0.3)
    first, again, second = (frame.settings.symbols for frame in irs.frames)
    assert again >= 1.5 * first
    assert delivery.symbols.tolist() == [first + again + 6, second + 3]
    assert delivery.gain_loss_db < 0.5


def test_resending_gives_up_and_says_so(maps):
    delivery = WatchedIrs(spoiling(*range(99))).send(maps("los", 1))
    assert (delivery.receipts[0].frames, delivery.receipts[0].target_missed) == (8, True)


@pytest.mark.parametrize(("codec", "on_the_link"), [("auto", 50), ("beam", 52)])
def test_a_choice_between_two_codecs_costs_two_symbols_and_a_set_length_is_never_resent(maps, codec, on_the_link):
    irs = WatchedIrs(spoiling(1))
    assert irs.send(maps(count=1), codec=codec, symbols=52).symbols.tolist() == [52]
    assert [len(frame.received) for frame in irs.frames] == [on_the_link]


@pytest.mark.parametrize("landed_first", [False, True])
def test_a_failed_request_says_whether_it_moved_the_surface(maps, landed_first):
    def change(number, answer):
        return spoiling(1)(number, answer) if number == 1 and landed_first else Answer("unreachable", "gone")

    delivery = WatchedIrs(change).send(maps("los", 1))
    assert (len(delivery.states), delivery.failure.surface_moved) == (0, landed_first)


@pytest.mark.parametrize(("frame_bytes", "sizes"), [(100, [1, 1, 2, 4, 8, 4]), (40_000, [1] * 20)])
def test_small_frames_share_messages_and_keep_their_order(frame_bytes, sizes):
    seen = []

    def apply(messages):
        for message in messages:
            seen.append(1 + len(message.later))
            yield Ack(sequence=message.sequence, later=[Ack(sequence=each.sequence) for each in message.later])

    stream = FrameStream(SimpleNamespace(Apply=apply))
    for sequence in range(20):
        stream.put(Frame(sequence=sequence, packet=bytes(frame_bytes)))
    assert [stream.get().sequence for _ in range(20)] == list(range(20))
    assert seen == sizes


@pytest.mark.parametrize(("feedback", "least", "most"), [("states", 1, 1.5), ("none", 2, 10)])
def test_one_clear_draw_confirms_a_forecast_only_where_a_bad_landing_is_heard_of(maps, feedback, least, most):
    simulator, checks = Simulator(), []
    beam = next(codec for codec in simulator.codecs.by_id.values() if codec.name == "beam")
    beam.decode_frame = lambda frame, decode=beam.decode_frame: checks.append(frame) or decode(frame)
    simulator.send(maps("los", 40), bits=4, codec="beam", feedback=feedback, seed=0)
    assert least <= len(checks) / 40 <= most
