"""Generated routes: the maps of users who move, in time order.

Paths come from the image method. Each is a spherical wave from a mirror image of the user, so its direction,
curvature and Doppler shift all follow from the geometry. The surface lies in the plane x = 0 and faces +x, with
its centre at the origin and z upwards. Lengths are in metres.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shared.arrays import Complexes, Floats, States
from shared.errors import InputError
from shared.maps.batching import batch_counts, batch_size
from shared.maps.scenarios import HALF_WAVELENGTH, check_spacing, gaussian, random_directions
from shared.surface import Surface

LIGHT_M_PER_NS = 0.299792458
MAX_USERS = 16
GAIT_HZ = (1.4, 2.2)  # a walker's pace rises and falls with each step
GAIT_MPS = 0.3  # by at most this, and by at most a fifth


@dataclass(frozen=True)
class Motion:
    speed_mps: float = 1.4
    carrier_ghz: float = 28.0
    period_ms: float = 10.0  # from one map to the next
    users: int = 1  # who share the surface equally
    path_life_s: float = 4.0  # the mean time for which a path that comes and goes is there
    estimation_error_db: float = -20.0  # beside the channel's power; new for each map
    phase_jumps: bool = False  # each map gets a random common phase, as many optimisers leave it
    phase_noise_deg: float = 0.0  # rms, of each estimate's common phase

    def __post_init__(self) -> None:
        if not 0 <= self.speed_mps <= 1000:
            raise InputError(f"the speed must be from 0 to 1000 m/s, not {self.speed_mps:g}")
        if not all(0 < each < 1e9 for each in (self.carrier_ghz, self.period_ms, self.path_life_s)):
            raise InputError("the carrier, the period and a path's life must be positive numbers")
        if not 1 <= self.users <= MAX_USERS:
            raise InputError(f"a route has 1 to {MAX_USERS} users, not {self.users}")
        if not self.estimation_error_db <= 40:
            raise InputError(f"the estimation error must be at most 40 dB, not {self.estimation_error_db:g}")
        if not 0 <= self.phase_noise_deg <= 180:
            raise InputError(f"the phase noise must be from 0 to 180 degrees, not {self.phase_noise_deg:g}")


class Path(NamedTuple):
    """A point p reaches the surface as if from `mirror` @ p + `shift`."""

    coefficient: complex
    mirror: Floats  # [3, 3]
    shift: Floats  # [3]
    comes_and_goes: bool = False

    def then(self, other: "Path") -> "Path":
        return Path(
            self.coefficient * other.coefficient,
            other.mirror @ self.mirror,
            other.mirror @ self.shift + other.shift,
            self.comes_and_goes or other.comes_and_goes,
        )


DIRECT = Path(1, np.eye(3), np.zeros(3))


class Scene(NamedTuple):
    base_station: Floats  # [3]
    base_station_paths: list[Path]
    centre: Floats  # [3]: users go round it
    radius_m: float
    user_paths: list[Path]


def _wall(axis: int, place_m: float, strengths: tuple[float, float], rng: Generator, passing: bool = False) -> Path:
    normal = np.eye(3)[axis]
    coefficient = rng.uniform(*strengths) * np.exp(2j * np.pi * rng.random())
    return Path(coefficient, np.eye(3) - 2 * np.outer(normal, normal), 2 * place_m * normal, passing)


def _in_view(distance_m: float, rng: Generator) -> Floats:
    up, across = random_directions(rng)
    place: Floats = distance_m * np.array([np.sqrt(1 - up**2 - across**2), across, up])
    return place


def _scatterers(count: int, amplitude: float, centre: Floats, rng: Generator) -> list[Path]:
    """Images of a user at `centre` that lie anywhere in view, and move in any direction."""
    turns = [np.linalg.qr(rng.standard_normal((3, 3)))[0] for _ in range(count)]
    places = [_in_view(float(np.linalg.norm(centre)), rng) for _ in range(count)]
    each_path = zip(amplitude * gaussian(rng, count), turns, places, strict=True)
    return [Path(gain, turn, place - turn @ centre, True) for gain, turn, place in each_path]


def street(aperture_m: float, rng: Generator) -> Scene:
    """The ground, the facade opposite, and two reflectors that come and go."""
    radius_m, height_m = rng.uniform(6, 25), rng.uniform(3, 9)
    centre = np.array([1.1 * radius_m + rng.uniform(3, 12), rng.uniform(-20, 20), 1.5 - height_m])
    far_m = centre[0] + 1.1 * radius_m + rng.uniform(1, 6)
    strengths = 0.05, rng.uniform(0.2, 0.7)
    ground, facade = _wall(2, -height_m, (0.1, 0.8), rng), _wall(0, far_m, strengths, rng)
    sides = [_wall(1, centre[1] + side * radius_m * rng.uniform(1.2, 2), strengths, rng, True) for side in (-1, 1)]
    base_station = np.array([rng.uniform(0.4, 0.9) * far_m, rng.uniform(-50, 50), rng.uniform(0, 10)])
    user_paths = [DIRECT, ground, facade, ground.then(facade), *sides]
    return Scene(base_station, [DIRECT, ground, facade], centre, radius_m, user_paths)


def room(aperture_m: float, rng: Generator) -> Scene:
    """A box, with up to two reflections on each hop."""
    depth_m, width_m, height_m = rng.uniform((6, 6, 2.6), (13, 13, 4))
    left_m, floor_m = -rng.uniform(0.3, 0.7) * width_m, -rng.uniform(1.5, 2.2)
    places = (0, depth_m), (1, left_m), (1, left_m + width_m), (2, floor_m), (2, floor_m + height_m)
    strengths = 0.15, rng.uniform(0.35, 0.65)
    walls = [_wall(axis, place_m, strengths, rng) for axis, place_m in places]
    paths = [DIRECT, *walls, *(first.then(second) for first, second in itertools.combinations(walls, 2))]
    base_station = np.array([rng.uniform(1.5, 0.7 * depth_m), left_m + rng.uniform(0.2, 0.8) * width_m, 0.3])
    centre = np.array([0.6 * depth_m, left_m + width_m / 2, floor_m + 1.2])
    return Scene(base_station, paths, centre, rng.uniform(0.2, 0.33) * min(depth_m, width_m), paths)


def scattering(aperture_m: float, rng: Generator) -> Scene:
    """`multipath` in motion: a line of sight with K from -5 to 5 dB, and about three scattered paths at a time."""
    centre = _in_view(rng.uniform(30, 80), rng)
    paths = _scatterers(5, math.sqrt(10 ** (-rng.uniform(-5, 5) / 10) / 3), centre, rng)
    return Scene(_in_view(200, rng), [DIRECT], centre, rng.uniform(0.1, 0.25) * centre[0], [DIRECT, *paths])


def close(aperture_m: float, rng: Generator) -> Scene:
    """The near field: a user 1.5 to 8 times the surface's longer side away, and one weak scattered path."""
    centre = _in_view(aperture_m * 1.5 * 5.3 ** rng.random(), rng)
    paths = _scatterers(1, 0.15, centre, rng)
    return Scene(_in_view(1e3 * aperture_m, rng), [DIRECT], centre, 0.3 * centre[0], [DIRECT, *paths])


ROUTES: dict[str, Callable[[float, Generator], Scene]] = {x.__name__: x for x in (street, room, scattering, close)}


class _User:
    """Someone who goes round the scene's centre, on a curving track and at an uneven pace."""

    def __init__(self, scene: Scene, motion: Motion, rng: Generator) -> None:
        self._scene, self._speed_mps = scene, motion.speed_mps
        self._start_rad, self._wobble_rad, self._gait_rad = rng.uniform(0, math.tau, 3)
        self._sense, self._wobbles = rng.choice([-1, 1]), rng.integers(2, 7)
        self._gait_rad_per_s = math.tau * rng.uniform(*GAIT_HZ)
        self._gait_mps = rng.random() * min(GAIT_MPS, motion.speed_mps / 5)
        paths = len(scene.user_paths)
        self._life_s, self._cycle_start = motion.path_life_s * rng.uniform(0.5, 1.5, paths), rng.random(paths)
        self._fade_s = self._life_s * 0.3 * rng.random(paths) ** 3 + 1e-9  # most come abruptly

    def positions(self, times_s: Floats) -> Floats:
        """[N] -> [N, 3]"""
        gait_m = self._gait_mps / self._gait_rad_per_s * np.sin(self._gait_rad_per_s * times_s + self._gait_rad)
        angle = self._start_rad + self._sense * (self._speed_mps * times_s + gait_m) / self._scene.radius_m
        radius = self._scene.radius_m * (1 + 0.2 / self._wobbles * np.sin(self._wobbles * angle + self._wobble_rad))
        offsets: Floats = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), 0 * angle])
        return offsets + self._scene.centre

    def presence(self, times_s: Floats) -> Floats:
        """[N] -> [N, paths], from 0 to 1. A path is there for 60% of the time. Nothing changes for a still user."""
        cycle_s = self._life_s / 0.6
        age_s = (times_s[:, None] * (self._speed_mps > 0) + self._cycle_start * cycle_s) % cycle_s
        there = (np.minimum(age_s, self._life_s - age_s) / self._fade_s).clip(0, 1)
        return np.where([path.comes_and_goes for path in self._scene.user_paths], there, 1)


def _hop(points: Floats, paths: list[Path], presence: Floats, elements: Floats, wavelength_m: float) -> Complexes:
    """From points [N, 3] to elements [M, 3], with each path's presence [N, P] -> [N, M], of unit power."""
    channels = np.zeros((len(points), len(elements)), np.complex64)
    for path, there in zip(paths, presence.T, strict=True):
        images = points @ path.mirror.T + path.shift
        distances = np.sqrt((images**2).sum(axis=1)[:, None] - 2 * images @ elements.T + (elements**2).sum(axis=1))
        phases_rad = (-math.tau * (distances / wavelength_m % 1)).astype(np.float32)
        channels += path.coefficient * there[:, None] / distances * (np.cos(phases_rad) + 1j * np.sin(phases_rad))
    unit: Complexes = channels / np.sqrt((np.abs(channels) ** 2).mean(axis=1, keepdims=True))
    return unit


def route_batches(
    name: str, count: int, surface: Surface, motion: Motion, rng: Generator, spacing: float = HALF_WAVELENGTH
) -> Iterator[States]:
    """`count` maps of a route, in batches [n, H, W]. Each co-phases an estimate of the cascaded channel."""
    if name not in ROUTES:
        raise InputError(f"unknown route {name!r}: use {', '.join(ROUTES)}")
    check_spacing(spacing)
    wavelength_m = LIGHT_M_PER_NS / motion.carrier_ghz
    rows, cols = (np.indices(surface.shape).reshape(2, -1).T - (np.array(surface.shape) - 1) / 2).T
    elements = spacing * wavelength_m * np.column_stack([0 * rows, cols, -rows])
    scene = ROUTES[name](spacing * wavelength_m * max(surface.shape), rng)
    always = np.ones((1, len(scene.base_station_paths)))
    incoming = _hop(scene.base_station[None], scene.base_station_paths, always, elements, wavelength_m)
    users, start = [_User(scene, motion, rng) for _ in range(motion.users)], 0
    for size in batch_counts(count, batch_size(surface.elements)):
        times_s, start = (start + np.arange(size)) * motion.period_ms / 1e3, start + size
        outgoing = sum(
            _hop(user.positions(times_s), scene.user_paths, user.presence(times_s), elements, wavelength_m)
            for user in users
        )
        error = 10 ** (motion.estimation_error_db / 20) * gaussian(rng, size, surface.elements)
        phases_rad = -np.angle(incoming * outgoing / math.sqrt(motion.users) + error)
        jumps_rad = motion.phase_jumps * rng.uniform(0, math.tau, (size, 1))
        if motion.phase_noise_deg:
            jumps_rad += rng.normal(0, math.radians(motion.phase_noise_deg), (size, 1))
        yield surface.nearest_states(phases_rad + jumps_rad).reshape(size, *surface.shape)


def route(
    name: str, count: int, surface: Surface, motion: Motion, rng: Generator, spacing: float = HALF_WAVELENGTH
) -> States:
    """The same maps as one stack [count, H, W]."""
    return np.concatenate(list(route_batches(name, count, surface, motion, rng, spacing)))
