"""Tracking a moving user: what it costs, what it keeps to, and how it heals."""

import numpy as np
import pytest
from helpers import WatchedIrs, eventually, http_call, walk

from psi_codecs.track.angle_code import AngleCode, wrapped
from psi_codecs.track.common_phase import CommonPhaseSplit, PhasePredictor
from psilink import Client, InputError, Simulator
from psilink.testbed import free_ports, node, running_nodes
from shared.link.channel import LinkModel, random_draw
from shared.scores import gain_loss_db
from shared.surface import Surface

BLIND = {"bits": 4, "feedback": "none", "seed": 0}


def tracked(states, **options):
    return Simulator().send(states, track=True, **BLIND | options)


@pytest.mark.parametrize(
    ("states", "bits", "share"),
    [
        (walk(), 4, 0.2),
        (walk(speed_mps=15, carrier_ghz=73, phase_jumps=True), 4, 0.3),
        (walk("scattering"), 4, 0.25),
        (walk("close", shape=(32, 24), carrier_ghz=10, speed_mps=0.5), 4, 0.2),
        (walk(shape=(1, 200), bits=6), 6, 0.25),
        (walk(bits=1), 1, 0.5),
        (walk(phase_noise_deg=5), 4, 0.25),
    ],
    ids=["walk", "jumping phase", "scattering", "near field", "line", "1 bit", "noisy phase"],
)
def test_a_moving_user_takes_a_fraction_of_the_symbols_within_the_target(simulator, states, bits, share):
    delivery = tracked(states, bits=bits)
    assert delivery.symbols.mean() < share * simulator.send(states[::10], **BLIND | {"bits": bits}).symbols.mean()
    assert delivery.gain_loss_db < 1.1
    assert (delivery.gains < 0.5).mean() < 0.04


def test_a_list_tells_a_restarted_irs_how_fast_a_car_s_doppler_shift_changes():
    steps = np.arange(200)[:, None, None]
    rows, cols = np.indices((16, 16))
    car = Surface(16, 16, 4).nearest_states(0.15 * steps**2 + (0.7 + 0.002 * steps) * cols - 0.4 * rows)
    for seed in range(3):
        simulator = Simulator()
        session = simulator.session(**BLIND | {"seed": seed})
        session.send(car[:50])
        simulator.irs = Simulator().irs
        assert session.send(car[50:]).gains[-60:].mean() > 0.8


def test_a_phase_that_starts_to_jump_is_no_longer_taken_to_accelerate():
    split = CommonPhaseSplit(0.0)
    for step_rad in (0.4, 0.8, 3.0):
        split.take(step_rad)
    assert split.has_jumped
    assert split.drift.acceleration_rad == 0
    assert 0.4 < split.drift.step_rad < 1.2


def test_an_accelerating_phase_is_foreseen_exactly_and_a_noisy_one_calmly():
    accelerating, noisy = PhasePredictor(0.0), PhasePredictor(0.3)
    for step in range(60):
        accelerating.take(0.02 * step)
    assert (accelerating.step_rad, accelerating.acceleration_rad) == pytest.approx((1.2, 0.02), abs=1e-3)
    errors_rad = []
    for step_rad in 0.3 + np.diff(np.random.default_rng(0).normal(0, 0.1, 400)):
        noisy.take(step_rad)
        errors_rad.append(noisy.step_rad - 0.3)
    assert np.std(errors_rad[50:]) < 0.03  # where the last step is off by 0.14


def test_a_looser_target_a_better_link_and_a_free_common_phase_each_take_fewer_symbols():
    usual = tracked(walk()).symbols.mean()
    for easier in ({"max_loss_db": 2}, {"snr_db": 25}, {"common_phase": "free"}):
        delivery = tracked(walk(), **easier)
        assert delivery.symbols.mean() < usual
        assert delivery.gain_loss_db < 1.1 * easier.get("max_loss_db", 1)


@pytest.mark.parametrize("symbols", [4, 12])
def test_a_set_length_is_kept_as_a_mean(simulator, symbols):
    delivery = tracked(walk(count=400), symbols=symbols)
    assert delivery.symbols.mean() == pytest.approx(symbols, rel=0.1)
    assert delivery.gain_loss_db < simulator.send(walk()[::5], symbols=symbols, **BLIND).gain_loss_db - 0.5


def test_every_symbol_and_every_change_of_kind_is_paid_for_at_unit_power():
    irs = WatchedIrs()
    delivery = irs.send(walk("scattering"), track=True, feedback="none", channel="awgn", snr_db=60)
    standing, power = None, np.concatenate([frame.received for frame in irs.frames]) ** 2
    for frame, receipt in zip(irs.frames, delivery.receipts, strict=True):
        form, choice = (frame.codec_id, frame.kind, len(frame.received)), receipt.symbols - len(frame.received)
        assert choice >= 2 if form != standing and len(frame.received) else choice >= 0
        standing = form if receipt.codec == "track" and frame.kind < 2 and len(frame.received) else standing
    assert power.mean() == pytest.approx(1, abs=0.06)
    assert not delivery.symbols[[not len(frame.received) for frame in irs.frames]].any()


@pytest.mark.parametrize("feedback", ["ack", "none"])
def test_the_states_that_return_for_scoring_change_no_frame(feedback):
    honest, blanked = WatchedIrs(), WatchedIrs(lambda _, answer: answer._replace(states=0 * answer.states))
    for irs in (honest, blanked):
        irs.send(walk(count=60), track=True, feedback=feedback)
    assert [x.received.tolist() for x in honest.frames] == [x.received.tolist() for x in blanked.frames]


@pytest.mark.parametrize(("feedback", "most"), [("none", 0.7), ("ack", 0), ("states", 0)])
@pytest.mark.parametrize("error_db", [-200, -20])
def test_a_still_user_costs_next_to_nothing_and_does_not_flicker(feedback, most, error_db):
    delivery = tracked(walk(count=400, speed_mps=0, estimation_error_db=error_db), feedback=feedback)
    assert delivery.symbols[100:].mean() <= most
    assert (np.diff(delivery.states, axis=0) != 0).mean() < 0.01
    assert delivery.gain_loss_db < 1.1


def test_a_user_who_stops_is_soon_left_alone():
    moving = walk(count=80)
    delivery = tracked(np.concatenate([moving, moving[-1:].repeat(200, axis=0)]), feedback="ack")
    assert not delivery.symbols[180:].any()
    assert (delivery.states[180:] == delivery.states[-1]).all()


@pytest.mark.parametrize(("scenario", "shape"), [("multipath", (16, 16)), ("los", (16, 16)), ("uniform", (4, 4))])
def test_unrelated_maps_cost_no_more_than_without_tracking(simulator, maps, scenario, shape):
    states = maps(scenario, 100, shape)
    plain, delivery = simulator.send(states, **BLIND), tracked(states)
    assert delivery.symbols.mean() <= 1.05 * plain.symbols.mean()
    assert delivery.gain_loss_db < plain.gain_loss_db + 0.1


def losing(irs, steps):
    put = irs.put
    irs.put = lambda frame, *place: put(frame._replace(lost=frame.step in steps and len(frame.received) > 0), *place)
    return irs


@pytest.mark.parametrize(("feedback", "maps"), [("none", 100), ("ack", 3)])
class TestHealing:
    def check(self, gains, maps):
        assert gain_loss_db(gains[maps : maps + 40]) < 1.25
        assert gains[maps : maps + 3].mean() > 0.6

    @pytest.mark.parametrize("steps", [[2], [30], range(20, 45)], ids=["first list", "one frame", "burst"])
    def test_after_lost_frames(self, feedback, maps, steps):
        delivery = losing(WatchedIrs(), steps).send(walk(), track=True, feedback=feedback, period_ms=10)
        self.check(delivery.gains[max(steps) :], maps)

    def test_after_a_jump_at_once(self, feedback, maps):
        self.check(tracked(np.concatenate([walk(count=40), walk("scattering", 50)]), feedback=feedback).gains[40:], 0)

    @pytest.mark.parametrize("states", [walk(), walk(speed_mps=0)], ids=["moving", "still"])
    @pytest.mark.parametrize("event", ["the IRS restarts", "another base station sends", "the base station restarts"])
    def test_after(self, feedback, maps, states, event):
        simulator, other = Simulator(), Simulator()
        session = simulator.session(**BLIND | {"feedback": feedback})
        session.send(states[:30])
        if event == "the IRS restarts":
            simulator.irs = other.irs
        else:
            other.irs = type(other.irs)(simulator.irs.controller, sender=1)
            session = other.session(**BLIND | {"feedback": feedback}) if "restarts" in event else session
            other.send(walk("room", 5), track=True, **BLIND)
        self.check(session.send(states[30:]).gains, maps)


def test_two_clients_in_turn_each_get_their_own_maps():
    simulator, routes = Simulator(), (walk(), walk("scattering"))
    for names in ((None, None), ("a", "b")):
        sessions = [simulator.session(stream=name, **BLIND) for name in names]
        gains = [sessions[n].send(routes[n][at : at + 10]).gains for at in range(0, 40, 10) for n in (0, 1)]
        assert gain_loss_db(np.concatenate(gains)) < 1.1


def test_a_map_sent_without_tracking_ends_the_track(maps):
    simulator, still = Simulator(), walk(count=4, speed_mps=0)
    session = simulator.session(**BLIND)
    session.send(still)
    simulator.send(maps(count=1), bits=4)
    assert session.send(still).gain_loss_db < 2


def test_silence_is_declined_once_an_untracked_map_has_come_between(maps):
    """As when a live map goes ahead in the middle of a request."""
    irs, still = WatchedIrs(), walk(count=8, speed_mps=0)
    put = irs.put

    def interrupt(frame, *place):
        if frame.step == 5 and not len(frame.received):
            irs.simulator.send(maps(count=1), bits=4)
        put(frame, *place)

    irs.put = interrupt
    delivery = irs.send(still, track=True, feedback="ack")
    assert delivery.symbols[4] > 0
    assert delivery.gains.min() > 0.6


def test_all_interfaces_give_the_same_states(psilink, ports, client):
    states = walk(count=40)
    np.save("walk.npy", states)
    expected = tracked(states)
    assert expected.summary()["silent_maps"] > 0
    session = client.session(**BLIND)
    one_by_one = [session.send(each) for each in states]
    assert (np.concatenate([each.states for each in one_by_one]) == expected.states).all()
    assert [each.receipts[0].symbols for each in one_by_one] == expected.symbols.tolist()
    answer = http_call(ports.bs_http, "/v1/send", {"maps": states.tolist(), "track": True, **BLIND})[1]
    assert answer["states"] == expected.states.tolist()
    for command in ("simulate", f"send --bs 127.0.0.1:{ports.bs}", f"send --bs 127.0.0.1:{ports.bs}"):
        assert psilink(command, "walk.npy --bits 4 --track --feedback none --out got.npy").returncode == 0
        assert (np.load("got.npy") == expected.states).all()


def test_a_stream_goes_on_across_a_restart_of_each_real_node():
    ports, states = free_ports(4), walk(count=90)
    with running_nodes(ports) as (bs, irs), Client(bs.target) as client:
        session = client.session(bits=4, feedback="ack", seed=0)
        session.send(states[:30])
        irs.process.kill()
        irs.process.wait()
        with node("irs", ports[2:]):
            eventually(lambda: http_call(ports[1], "/readyz")[0] == 200)
            after_irs = session.send(states[30:60])
            bs.process.kill()
            bs.process.wait()
            with node("bs", ports, f"--irs={irs.target}"):
                eventually(lambda: http_call(ports[1], "/readyz")[0] == 200)
                after_bs = session.send(states[60:])
    for delivery in (after_irs, after_bs):
        assert delivery.gains[:3].min() > 0.5
        assert delivery.symbols[5:].mean() < 10


@pytest.mark.parametrize(
    ("options", "cause"), [({"codec": "track"}, "--track"), ({"track": True, "objective": "nmse"}, "gain")]
)
def test_what_cannot_be_tracked_is_refused(simulator, options, cause):
    with pytest.raises(InputError, match=cause):
        simulator.send(walk(count=2), bits=4, **options)


@pytest.mark.parametrize("levers", [(4.6, 4.6, 4), (0, 4700, 4)])
def test_the_angle_code_is_as_exact_as_its_levers_ask(levers):
    rng, code = np.random.default_rng(0), AngleCode(levers, 15)
    angles_rad = rng.uniform(-np.pi, np.pi, (400, 3))
    sent = np.sqrt(np.float32(2)) * code.encode(angles_rad).view(np.float32)
    draw = random_draw([LinkModel()], sent.shape[1], rng, len(sent))
    matched = (2**0.5 * draw.receive(sent) / (1.01 - draw.reliability)).astype(np.float32).view(np.complex64)
    errors_rad = np.abs(wrapped(code.decode(matched, np.zeros((0, 3)))[0] - angles_rad)) * levers
    assert np.median(errors_rad, axis=0).max() < 0.2
    assert (errors_rad.max(axis=1) > 1.5).mean() < 0.02
