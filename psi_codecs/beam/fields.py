"""From beams to their field, and from a field to states."""

import math

import numpy as np

from psi_codecs.beam.aperture import CURVATURE_TERMS
from psi_codecs.beam.beams import Beams
from psi_codecs.compiled import Complexes2, Floats2, Floats3, arctan2, cos_sin, kernel, kernel_part, single
from shared.arrays import Complexes, Floats, States


def field_of(beams: Beams, basis: Floats) -> Complexes:
    """The beams' sum at the n elements of `basis` [10, n] -> [N, n]."""
    parts = beams.amplitude, beams.plane, beams.curvature, basis
    return _fields(*[np.ascontiguousarray(each, np.float32) for each in parts])


def waves_of(beams: Beams, basis: Floats) -> Complexes:
    """Each beam at unit amplitude, at the n elements of `basis` [10, n] -> [N, L, n]."""
    count, beam_count = beams.amplitude.shape
    alone = np.ones((count * beam_count, 1)), beams.plane.reshape(-1, 1, 3), beams.curvature.repeat(beam_count, axis=0)
    return field_of(Beams(*alone), basis).reshape(count, beam_count, -1)


@kernel_part
def curvature_phases(curvature: Floats, basis: Floats) -> Floats:
    """One map's curvature [7], and `basis` [10, n] -> [n]."""
    phases_rad = np.zeros(basis.shape[1], np.float32)
    for term in range(CURVATURE_TERMS):
        coefficient = curvature[term]
        if coefficient != 0:
            for at in range(len(phases_rad)):
                phases_rad[at] += coefficient * basis[3 + term, at]
    return phases_rad


@kernel_part
def add_wave(
    real: Floats, imag: Floats, amplitude: np.float32, plane: Floats, curved_rad: Floats, basis: Floats
) -> None:
    """Add one beam's wave to a field's parts [n]. `plane` [3] is the beam's, and `curved_rad` [n] its map's."""
    phase, down, across = plane[0], plane[1], plane[2]
    for at in range(len(real)):
        cos, sin = cos_sin(phase + down * basis[1, at] + across * basis[2, at] + curved_rad[at])
        real[at] += amplitude * cos
        imag[at] += amplitude * sin


@kernel
def _fields(amplitude: Floats2, plane: Floats3, curvature: Floats2, basis: Floats2) -> Complexes:
    count, elements = len(amplitude), basis.shape[1]
    fields = np.empty((count, elements), np.complex64)
    for index in range(count):
        real, imag = np.zeros(elements, np.float32), np.zeros(elements, np.float32)
        curved_rad = curvature_phases(curvature[index], basis)
        for beam in range(amplitude.shape[1]):
            add_wave(real, imag, amplitude[index, beam], plane[index, beam], curved_rad, basis)
        for at in range(elements):
            fields[index, at] = complex(real[at], imag[at])
    return fields


@kernel
def states_of(fields: Complexes2, levels: int) -> States:
    """The nearest of so many evenly spaced phases to each of `fields` [N, n]."""
    states, steps_a_rad = np.empty(fields.shape, np.uint8), single(levels / math.tau)
    for index in range(len(fields)):
        for at in range(fields.shape[1]):
            value = fields[index, at]
            states[index, at] = np.int32(np.rint(arctan2(value.imag, value.real) * steps_a_rad)) & np.int32(levels - 1)
    return states
