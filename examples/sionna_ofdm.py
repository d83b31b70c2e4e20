"""psilink's symbols over your own PHY: Sionna's OFDM, on a 3GPP channel that the receiver has to estimate.

One OFDM symbol holds pilots, and the others a map's header and symbols. Needs psilink's lab extra.
"""

import numpy as np
import torch
from sionna.phy import config
from sionna.phy.channel import OFDMChannel
from sionna.phy.channel.tr38901 import TDL
from sionna.phy.mapping import Demapper, Mapper
from sionna.phy.mimo import StreamManagement
from sionna.phy.ofdm import LMMSEEqualizer, LSChannelEstimator, ResourceGrid, ResourceGridMapper

import psilink

SNR_DB, HEADER_BITS, HEADER_COPIES = 20, 14, 4  # a beam frame's header is one word. Each copy meets other fading
config.seed = 0
grid = ResourceGrid(2, 64, 120e3, pilot_pattern="kronecker", pilot_ofdm_symbol_indices=[0])
channel = OFDMChannel(TDL("C", 300e-9, 28e9), grid, normalize_channel=True)
estimate, equalise = LSChannelEstimator(grid), LMMSEEqualizer(grid, StreamManagement(np.ones((1, 1)), 1))
noise_power, places = 10 ** (-SNR_DB / 10), np.random.default_rng(0).permutation(grid.num_data_symbols)
of_header, of_symbols = np.split(places, [HEADER_COPIES * HEADER_BITS // 2])

rows, cols = np.indices((16, 16))
slopes = np.random.default_rng(1).uniform(-3, 3, (2, 2, 20, 1, 1))
paths = np.exp(1j * (slopes[0] * rows + slopes[1] * cols))
phases_rad = np.angle(paths[0] + 0.5 * paths[1])

gains = []
for wanted_rad, frame in zip(
    phases_rad, psilink.encode(phases_rad, unit="rad", bits=4, codec="beam", symbols=52), strict=True
):
    sent = torch.zeros(grid.num_data_symbols, dtype=torch.complex64)
    sent[of_header] = Mapper("qam", 2)(torch.tensor(np.tile(frame.header, HEADER_COPIES)).float())
    sent[of_symbols[: len(frame.symbols)]] = torch.tensor(frame.symbols)

    heard = channel(ResourceGridMapper(grid)(sent.reshape(1, 1, 1, -1)), noise_power)
    unbiased, noise = (each.flatten() for each in equalise(heard, *estimate(heard, noise_power), noise_power))
    log_odds = Demapper("app", "qam", 2)(unbiased[of_header], noise[of_header])
    header = log_odds.reshape(HEADER_COPIES, -1).sum(dim=0) > 0
    reliability = 1 / (1 + noise[of_symbols])  # Sionna takes the MMSE equaliser's bias out, and psilink wants it in
    decoded = psilink.decode(reliability * unbiased[of_symbols], reliability, header, shape=(16, 16), bits=4)
    gains.append(max(np.cos(decoded.states * np.pi / 8 - wanted_rad).mean(), 0) ** 2)

print(f"{len(gains)} maps, gain loss {-10 * np.log10(np.mean(gains)):.2f} dB")
