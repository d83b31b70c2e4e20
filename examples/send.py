"""Send a steered beam from Python: python examples/send.py [HOST:PORT]"""

import sys

import numpy as np

import psilink

rows, cols = np.indices((16, 16))
phases_rad = 0.4 * rows + 1.1 * cols

with psilink.Client(*sys.argv[1:]) as client:
    delivery = client.send(phases_rad, unit="rad", bits=4, snr_db=15, max_loss_db=1)
print(f"applied {delivery.states.shape} in {delivery.symbols[0]} symbols, losing {delivery.gain_loss_db:.2f} dB")
