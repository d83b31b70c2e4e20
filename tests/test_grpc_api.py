"""Both nodes as real processes, through their gRPC services."""

import math
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from helpers import beam_frame, http_call
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from psilink import InputError
from shared.serving.rpc import base_station_pb2 as pb
from shared.serving.rpc import base_station_pb2_grpc, irs_pb2, irs_pb2_grpc
from shared.serving.rpc.transport import open_channel


@pytest.fixture(scope="module")
def bs(ports):
    with open_channel(f"127.0.0.1:{ports.bs}") as channel:
        yield base_station_pb2_grpc.BaseStationStub(channel)


@pytest.fixture(scope="module")
def irs(ports):
    with open_channel(f"127.0.0.1:{ports.irs}") as channel:
        yield irs_pb2_grpc.IrsStub(channel)


def request(options=None, **changes):
    return pb.SendRequest(
        **{"rows": 4, "cols": 4, "bits": 2, "states": bytes(range(4)) * 4, "options": options} | changes
    )


def test_a_reply_carries_states_symbols_scores_and_times(bs):
    reply = bs.Send(
        request({"snr_db": 40, "channel": "awgn", "symbols": 34}, states=b"", phases_rad=[-math.pi / 2] * 16)
    )
    (result,) = reply.maps
    assert (result.outcome, result.states, result.symbols, result.gain_loss_db) == ("applied", bytes([3] * 16), 34, 0)
    stages = [reply.times.encode_s, reply.times.link_s, reply.times.transport_s, reply.times.decode_s]
    assert min(stages) > 0
    assert sum(stages) < reply.times.total_s


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (request(states=b"", phases_rad=[math.nan] * 16), "NaN"),
        (request(states=bytes(15)), "wrong shape"),
        (request(states=b""), "exactly one of"),
        (request(states=bytes([4] * 16)), "states 0 to 3"),
        (request(rows=2**31, cols=2**31), "elements"),
        (request(states=bytes(16 * 1025)), "at most 1024"),
        (request(bits=0), "bits"),
        (request({"rate": 0}), "rate"),
        (request({"rate": math.inf}), "rate"),
        (request({"symbols": -1}), "symbols"),
        (request({"snr_db": -21}), "SNR"),
        (request({"channel": "foggy"}), "foggy"),
        (request({"codec": "prompt"}, rows=2, cols=8), "no prompt model fits"),
        (request({"irs": "roof"}), "unknown IRS"),
        (request({"lossless": True}), "digital"),
        (request({"live": True}, states=bytes(32)), "one map"),
    ],
)
def test_bad_requests_get_their_cause_and_the_node_goes_on(bs, bad, cause):
    for call in (lambda: bs.Send(bad), lambda: list(bs.SendStream(iter([request(), bad])))):
        with pytest.raises(grpc.RpcError) as error:
            call()
        assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert cause in error.value.details()
    assert bs.Send(request()).maps[0].outcome == "applied"


numbers = st.floats() | st.sampled_from([0.5, 1, 15])


@given(
    st.fixed_dictionaries({name: st.sampled_from([0, 1, 2, 4, 2**32 - 1]) for name in ("rows", "cols", "bits")}),
    st.binary(max_size=40) | st.just(bytes(16)),
    st.fixed_dictionaries(
        {}, optional={"rate": numbers, "snr_db": numbers, "rician_k_db": numbers, "codec": st.text(max_size=5)}
    ),
)
def test_any_request_is_served_or_refused_as_invalid(bs, shape, states, options):
    try:
        code = bs.Send(pb.SendRequest(states=states, options=options, **shape)) and grpc.StatusCode.OK
    except grpc.RpcError as error:
        code = error.code()
    assert code in (grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT)


def test_the_irs_says_why_it_did_not_apply_a_frame_and_counts_it(irs, ports):
    nan = np.full(12, np.nan, "<f4").tobytes()
    list(irs.Apply(iter([beam_frame(1, session=6)])))  # a shape's first frame may be late
    before = http_call(ports.irs_http, "/status")[1]["frames"]
    frames = [
        beam_frame(5),
        beam_frame(5),
        beam_frame(4),
        beam_frame(6, received=nan),
        beam_frame(7, codec_id="other"),
        beam_frame(1, session=2),
    ]
    outcomes = [ack.outcome for ack in irs.Apply(iter(frames))]
    if "late" in outcomes:
        pytest.skip("this machine is too busy to decode a frame in 20 ms")
    assert outcomes == ["applied", "repeated", "overtaken", "malformed", "wrong_model", "applied"]
    after = http_call(ports.irs_http, "/status")[1]["frames"]
    assert {name: after[name] - before.get(name, 0) for name in outcomes} == {
        name: outcomes.count(name) for name in outcomes
    }


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "rows": st.sampled_from([0, 1, 3, 2**20]),
            "bits": st.integers(0, 9),
            "design_snr_db": st.floats(),
            "received": st.binary(min_size=48, max_size=48) | st.binary(max_size=9),
            "reliability": st.sampled_from([np.full(12, each, "<f4").tobytes() for each in (0, 1, 1e-30, -1, np.nan)]),
            "objective": st.sampled_from(["", "nmse"]),
            "packet": st.binary(max_size=20),
        },
    ),
    st.sampled_from(["beam", "packed", "prompt-4x4"]),
    st.integers(10, 2**63),
)
@settings(max_examples=150, suppress_health_check=list(HealthCheck))
def test_any_frame_gets_one_answer(irs, changes, label, session):
    codec_id = next(key for key, each in irs.GetStatus(irs_pb2.IrsStatusRequest()).models.items() if each == label)
    (ack,) = irs.Apply(iter([beam_frame(1, session, codec_id=codec_id, **changes)]))
    assert ack.outcome in ("applied", "malformed", "late", "repeated")
    assert bool(ack.states) == (ack.outcome == "applied")


@pytest.mark.parametrize(("node", "service"), [("bs", "BaseStation"), ("irs", "Irs")])
def test_health_reflection_and_metrics(ports, client, node, service):
    client.send(np.eye(4, dtype=np.uint8))
    with open_channel(f"127.0.0.1:{getattr(ports, node)}") as channel:
        assert {f"psilink.v1.{service}", "grpc.health.v1.Health"} <= set(
            ProtoReflectionDescriptorDatabase(channel).get_services()
        )
    http_port = getattr(ports, f"{node}_http")
    assert [http_call(http_port, path)[0] for path in ("/healthz", "/readyz", "/status")] == [200] * 3
    metrics = http_call(http_port, "/metrics")[1]
    assert all(each in metrics for each in ('outcome="applied"', "_seconds_bucket", "process_resident_memory_bytes"))


def test_the_client_takes_arrays_and_draws_afresh_unless_seeded(client, maps):
    phases = maps("uniform", 1)[0] * np.pi / 8

    def send(**options):
        return client.send(phases, codec="packed", rate=1, **options).states

    assert (send().dtype, send().shape) == (np.uint8, (1, 16, 16))
    assert (send() != send()).any()
    assert (send(seed=1) == send(seed=1)).all()
    with pytest.raises(InputError, match="NaN"):
        client.send(phases * np.nan)


def test_clients_at_once_each_get_their_own_maps_back(client, simulator, maps):
    sets = [maps(scenario, 10) for scenario in ("los", "multipath", "rich", "uniform")]
    with ThreadPoolExecutor() as pool:
        sent = list(pool.map(lambda states: client.send(states, bits=4, seed=0).states, sets))
    assert all(
        (got == simulator.send(states, bits=4, seed=0).states).all() for got, states in zip(sent, sets, strict=True)
    )


def test_packets_cross_the_digital_channel(client, maps):
    states = maps(count=5)
    exact, short = (client.send(states, bits=4, channel="digital", lossless=each) for each in (True, False))
    assert (exact.states == states).all()
    assert short.gains.min() > 10**-0.1
    assert short.summary()["bytes"] < 16 < exact.summary()["bytes"] < 100


def test_dropped_frames_are_sent_again_and_counted(client, maps):
    clean, lossy = (client.send(maps(count=100), bits=4, symbols=20, seed=0, drop=drop) for drop in (0, 0.5))
    assert (clean.states == lossy.states).all()
    assert lossy.symbols.mean() == pytest.approx(40, rel=0.25)
    assert client.send(maps(count=2), bits=4, symbols=20, delay_ms=30).times.link_s >= 0.06


def test_in_live_mode_the_newest_map_wins(bs):
    replies = bs.SendStream(request({"live": True, "delay_ms": 200, "symbols": 20}) for _ in range(8))
    outcomes = [reply.maps[0].outcome for reply in replies]
    assert (len(outcomes), outcomes[-1], set(outcomes)) == (8, "applied", {"applied", "overtaken"})


def test_overload_is_refused_and_not_queued(bs):
    calls = [bs.Send.future(request({"delay_ms": 150, "symbols": 20})) for _ in range(30)]
    assert {call.code() for call in calls} == {grpc.StatusCode.OK, grpc.StatusCode.RESOURCE_EXHAUSTED}


def test_a_client_that_never_reads_and_then_vanishes_holds_up_nobody(ports, bs):
    with open_channel(f"127.0.0.1:{ports.bs}") as channel:
        endless = iter(
            lambda: request({"codec": "packed", "symbols": 4}, rows=128, cols=128, states=bytes(16384)), None
        )
        deaf = base_station_pb2_grpc.BaseStationStub(channel).SendStream(endless)
        assert [bs.Send(request(), timeout=60).maps[0].outcome for _ in range(20)] == ["applied"] * 20
        assert deaf.is_active()
    assert bs.Send(request(), timeout=60).maps[0].outcome == "applied"


def test_frames_that_share_a_message_are_answered_one_by_one(irs):
    list(irs.Apply(iter([beam_frame(1, session=90)])))  # a shape's first frame may be late
    later = [beam_frame(2, 91, codec_id="other"), beam_frame(3, 91, follows=True), beam_frame(4, 91)]
    (ack,) = irs.Apply(iter([beam_frame(1, 91, later=later)]))
    answers = [(each.sequence, each.outcome) for each in (ack, *ack.later)]
    assert answers == [(1, "applied"), (2, "wrong_model"), (3, "skipped"), (4, "applied")]
    with pytest.raises(grpc.RpcError, match="32 frames at most"):
        list(irs.Apply(iter([beam_frame(1, 92, later=later * 11)])))
