"""A frame's header as words of 14 bits: all that changes from map to map, beside the symbols.

The two commonest frames take one word. Any other takes a long header, whose first word says how many more follow.
"""

import bisect
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from shared.boards.board import Board
from shared.boards.carrier import Carrier, best_carrier, carrier_of
from shared.errors import InputError
from shared.link.channel import MAX_SNR_DB, MIN_SNR_DB, LinkModel
from shared.link.frames import Frame, StreamSettings, irs_settings
from shared.radio.burst import BURST_VERSION
from shared.radio.word_code import WORD_BITS
from shared.scores import CommonPhase, Objective
from shared.surface import Surface

NUMBERS = 16  # a map's number counts modulo this
NEAR_STEPS, STEP_PERIOD = 32, 32 * 127  # a short header has a track's step modulo the first, and a long one the second
LEAST_CONFIDENCES = (0.0, 0.1, 0.5, 0.8)  # a header names the greatest that is not above the frame's own
MAX_MORE_WORDS = 5

# Each layout's fields, with their bits.
BEAM_WORD = {"is_track": 1, "half_length": 6, "number": 4, "guard": 2, "ranks": 1}
TRACK_WORD = {"is_track": 1, "length": 6, "step": 5, "guard": 1, "kind": 1}
LONG_WORD = {"is_track": 1, "half_length": 6, "number": 4, "more_words": 3}  # the first two are 0
MORE_WORDS = (
    {"codec_tag": 5, "snr_db": 7, "guard": 2},
    {"length": 13, "ranks": 1},
    {"step": 12, "is_free": 1, "is_ideal": 1},
    {"kind": 10, "is_nmse": 1, "fewer_bits": 3},
    {"long_length": 7, "spare": 7},
)

Fields = dict[str, int]
# Gives a header's word by its place, if it is there under the key that scrambles it.
ReadWord = Callable[[int, str], int | None]


class Header(NamedTuple):
    """All of a `Frame` but its symbols, and the map's number."""

    codec_id: str
    settings: StreamSettings
    min_confidence: float
    step: int
    kind: int
    number: int

    @classmethod
    def of(cls, frame: Frame) -> "Header":
        number = (frame.step or frame.map_index) % NUMBERS
        return cls(frame.codec_id, frame.settings, frame.min_confidence, frame.step, frame.kind, number)


class HeaderFormat:
    """For one stream, at one end of it. It remembers a track's settings and step, which its short headers leave out."""

    def __init__(self, surface: Surface, codec_names: Mapping[str, str]) -> None:
        """`codec_names` are by id, with the user's own models first."""
        self.surface, self._codec_ids = surface, list(codec_names)
        self._beam_id, self._track_id = (next(x for x in codec_names if codec_names[x] == y) for y in ("beam", "track"))
        what = surface.board.id if surface.board else f"{surface.rows}x{surface.cols}x{surface.bits}"
        self._key = f"psilink {BURST_VERSION} {what} {self._beam_id} {self._track_id}"
        self._usual = self._settings({}, 0)
        self._tracked, self._step = self._usual, 0  # of the last long header of a track; and the last step

    def write(self, header: Header) -> list[tuple[int, str]]:
        """Each word, with its key."""
        settings, length = header.settings, header.settings.symbols
        guard = bisect.bisect_right(LEAST_CONFIDENCES, header.min_confidence) - 1
        fields = {"number": header.number, "guard": guard, "kind": header.kind} | self._settings_fields(settings)
        is_plain = not (header.step or fields["fewer_bits"] or length % 2)
        if header.codec_id == self._beam_id and is_plain and 0 < length < 128:
            return [(_packed(BEAM_WORD, fields | {"half_length": length // 2}), self._key)]
        goes_on = self._step and settings.at(0) == self._tracked and 0 <= header.step - self._step < NEAR_STEPS
        self._step = header.step or self._step
        if header.codec_id == self._track_id and goes_on and length < 64 and max(guard, header.kind) < 2:
            fields |= {"is_track": 1, "length": length, "step": header.step % NEAR_STEPS}
            return [(_packed(TRACK_WORD, fields), self._key)]
        self._tracked = settings.at(0) if header.step else self._tracked
        fields["long_length"], fields["length"] = divmod(length, 1 << MORE_WORDS[1]["length"])
        fields |= {"codec_tag": _tag(header.codec_id), "step": header.step and (header.step - 1) % STEP_PERIOD + 1}
        words = [_packed(layout, fields) for layout in MORE_WORDS]
        while len(words) > 2 and not words[-1]:
            words.pop()
        first = _packed(LONG_WORD, {"number": header.number, "more_words": len(words)})
        return [(word, self._key_at(place, header.codec_id)) for place, word in enumerate([first, *words])]

    def read(self, read_word: ReadWord) -> Header | None:
        """None if a word is missing or makes no sense. It changes nothing: call `note` once the frame is taken."""
        if (first := read_word(0, self._key)) is None:
            return None
        fields, codec_id = _unpacked(BEAM_WORD, first), self._beam_id
        if fields["is_track"]:
            fields, codec_id = _unpacked(TRACK_WORD, first), self._track_id
            step = _next_step(self._step, fields["step"], NEAR_STEPS)
            settings = self._tracked.at(fields["length"])
        elif fields["half_length"]:
            step, settings = 0, self._settings(fields, 2 * fields["half_length"])
        elif found := self._read_long(_unpacked(LONG_WORD, first), read_word):
            fields, codec_id = found
            step = fields["step"] and _next_step(self._step, fields["step"], STEP_PERIOD)
            settings = self._settings(fields, fields["length"] + (fields["long_length"] << MORE_WORDS[1]["length"]))
        else:
            return None
        number = step % NUMBERS if step else fields["number"]
        return Header(codec_id, settings, LEAST_CONFIDENCES[fields["guard"]], step, fields.get("kind", 0), number)

    def note(self, header: Header) -> None:
        """At the receiver, for each frame that arrived whole."""
        if header.step:
            self._tracked, self._step = header.settings.at(0), header.step

    def _read_long(self, fields: Fields, read_word: ReadWord) -> tuple[Fields, str] | None:
        count = fields["more_words"]
        if not 2 <= count <= MAX_MORE_WORDS or (second := read_word(1, self._key_at(1, ""))) is None:
            return None
        tagged = _unpacked(MORE_WORDS[0], second)
        if tagged["snr_db"] > MAX_SNR_DB - MIN_SNR_DB:
            return None
        for codec_id in (each for each in self._codec_ids if _tag(each) == tagged["codec_tag"]):
            words = [second]
            while (
                len(words) < count
                and (word := read_word(len(words) + 1, self._key_at(len(words) + 1, codec_id))) is not None
            ):
                words.append(word)
            if len(words) == count:
                for layout, word in zip(MORE_WORDS, [*words, *[0] * (MAX_MORE_WORDS - count)], strict=True):
                    fields |= _unpacked(layout, word)
                return fields, codec_id
        return None

    def _key_at(self, place: int, codec_id: str) -> str:
        return " ".join([self._key, str(place), codec_id][: min(place, 2) + 1])

    def _settings_fields(self, settings: StreamSettings) -> Fields:
        carrier, snr_db = settings.surface, settings.link.snr_db
        if snr_db != round(snr_db):
            raise InputError(f"a header names the SNR in whole dB, not {snr_db:g}")
        is_ranks = isinstance(carrier, Carrier) and carrier.has_ranks
        return {
            "snr_db": round(snr_db - MIN_SNR_DB),
            "is_free": settings.common_phase == CommonPhase.FREE,
            "is_nmse": settings.objective == Objective.NMSE,
            "ranks": is_ranks,
            "is_ideal": isinstance(carrier, Carrier) and not carrier.holds_states,
            "fewer_bits": 0 if is_ranks else (self._usual.surface.bits - carrier.bits) % 8,
        }

    def _settings(self, fields: Fields, symbols: int) -> StreamSettings:
        carrier = self.surface
        if isinstance(carrier, Board):
            phase_bits = (best_carrier(carrier, has_states=False).bits - fields.get("fewer_bits", 0) - 1) % 8 + 1
            carrier = carrier_of(
                carrier, carrier.bits if fields.get("ranks") else phase_bits, not fields.get("is_ideal")
            )
        return irs_settings(
            carrier,
            symbols,
            fields["snr_db"] + MIN_SNR_DB if "snr_db" in fields else LinkModel.snr_db,
            Objective.NMSE if fields.get("is_nmse") else Objective.GAIN,
            CommonPhase.FREE if fields.get("is_free") else CommonPhase.COUNTS,
        )


def bits_of(words: Iterable[int]) -> list[int]:
    return [word >> shift & 1 for word in words for shift in reversed(range(WORD_BITS))]


def words_of(bits: Sequence[int]) -> list[int]:
    starts = range(0, len(bits) - WORD_BITS + 1, WORD_BITS)
    return [sum(bit << shift for shift, bit in enumerate(reversed(bits[at : at + WORD_BITS]))) for at in starts]


def _next_step(last: int, named: int, period: int) -> int:
    """The first step from the last on, and from 1, that is the named one modulo the period."""
    last = max(last, 1)
    return last + (named - last) % period


def _tag(codec_id: str) -> int:
    return zlib.crc32(codec_id.encode()) % (1 << MORE_WORDS[0]["codec_tag"])


def _packed(layout: Fields, fields: Fields) -> int:
    word = 0
    for name, bits in layout.items():
        assert not fields.get(name, 0) >> bits, name
        word = word << bits | fields.get(name, 0)
    return word


def _unpacked(layout: Fields, word: int) -> Fields:
    fields = {}
    for name, bits in reversed(layout.items()):
        word, fields[name] = divmod(word, 1 << bits)
    return fields
