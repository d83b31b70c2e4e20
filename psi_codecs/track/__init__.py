"""The track codec: a Kalman filter on the IRS follows the beams of a moving user."""
