"""From Sionna RT's paths to maps to a figure. It needs `pip install sionna-rt`, and LLVM if there is no GPU."""

import numpy as np
from sionna import rt

import psilink

SHAPE, USERS, ANTENNAS = (16, 16), 40, 2
SURFACE_AT, BASE_STATION_AT = [0, 9, 8], [-32, 8, 30]
SUBCARRIERS_HZ = np.linspace(-5e6, 5e6, 4)

scene = rt.load_scene(rt.scene.simple_street_canyon)
scene.frequency = 28e9


def responses(source, source_shape, targets, target_antennas):
    """The channel from one array to several: [targets, their antennas, subcarriers, rows, columns]."""
    for name in [*scene.transmitters, *scene.receivers]:
        scene.remove(name)
    rows, cols = source_shape
    scene.tx_array = rt.PlanarArray(num_rows=rows, num_cols=cols, pattern="iso", polarization="V")
    scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=target_antennas, pattern="iso", polarization="V")
    scene.add(rt.Transmitter("source", position=source, orientation=[-np.pi / 2, 0, 0]))
    for index, position in enumerate(targets):
        scene.add(rt.Receiver(f"target-{index}", position=position, orientation=[-np.pi / 2, 0, 0]))
    paths = rt.PathSolver()(scene, max_depth=2, samples_per_src=100_000, seed=0)
    response = paths.cfr(SUBCARRIERS_HZ, normalize_delays=False, out_type="numpy")
    # Sionna numbers an array's elements column by column.
    return response.reshape(len(targets), target_antennas, cols, rows, -1).transpose(0, 1, 4, 3, 2)


users = np.random.default_rng(0).uniform([-30, -7, 1.5], [30, 5, 1.5], (USERS, 3)).tolist()
to_surface = responses(SURFACE_AT, SHAPE, [BASE_STATION_AT], ANTENNAS)  # by reciprocity
to_users = responses(SURFACE_AT, SHAPE, users, 1)  # one map for each user, whose direct path is taken as blocked
channels = psilink.Channels.of_hops(to_surface, to_users)

result = psilink.evaluate(
    channels.best_phases_rad(),
    ["beam", "packed", "analog"],
    unit="rad",
    bits=4,
    channels=channels,
    symbols=[16, 32, 64, 256],
)
for row in result.table:
    print(f"{row['series']}: {row['spectral_efficiency']:.2f} bit/s/Hz at {row['symbols']} symbols")
psilink.plot(result, "sionna-rt.pdf", y="spectral_efficiency")
