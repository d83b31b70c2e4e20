"""Passes a file of samples through GNU Radio's channel models. It runs under the Python that has GNU Radio.

IN OUT SNR_DB FREQUENCY_OFFSET CLOCK_PPM DELAY_SAMPLES GAIN_DB DOPPLER, with frequencies as shares of the symbol rate.
"""

import sys

from gnuradio import blocks, channels, gr
from gnuradio import filter as filters

SAMPLES_PER_SYMBOL, AMPLITUDE, RICIAN_K = 4, 0.5, 10

snr_db, frequency_offset, clock_ppm, delay_samples, gain_db, doppler = map(float, sys.argv[3:])
chain = [blocks.file_source(gr.sizeof_gr_complex, sys.argv[1]), filters.mmse_resampler_cc(delay_samples, 1.0)]
if doppler:
    chain.append(channels.fading_model(8, doppler / SAMPLES_PER_SYMBOL, True, RICIAN_K, 3))
noise_voltage = AMPLITUDE * 10 ** (-snr_db / 20)
chain.append(channels.channel_model(noise_voltage, frequency_offset / SAMPLES_PER_SYMBOL, 1 + clock_ppm / 1e6, [1j], 7))
chain += [blocks.multiply_const_cc(10 ** (gain_db / 20)), blocks.file_sink(gr.sizeof_gr_complex, sys.argv[2])]
flowgraph = gr.top_block()
flowgraph.connect(*chain)
flowgraph.run()
