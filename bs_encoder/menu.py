"""From a request's options to the codecs and lengths that may carry its maps."""

from collections.abc import Sequence
from typing import NamedTuple

from psi_codecs.base import Codec
from psi_codecs.registry import Codecs
from psi_codecs.track.codec import TrackCodec
from shared.errors import InputError
from shared.link.rate import choice_symbols, ladder, symbols_at_rate
from shared.options import AUTO_CODEC, SendOptions
from shared.surface import Surface


class Menu(NamedTuple):
    codecs: Sequence[Codec]
    lengths: Sequence[int]  # ascending
    choice_symbols: int = 0  # what naming a frame's codec and length costs
    options: int = 1  # how many of those pairs there are
    tracker: TrackCodec | None = None  # for the maps of a tracked stream that get no full frame


def menu_for(held: Codecs, surface: Surface, options: SendOptions) -> Menu:
    """Raises InputError if no codec can do what the options ask."""
    menu = _full_frames(held, surface, options)
    if not options.track or options.digital:
        return menu
    if stateful := next((codec for codec in menu.codecs if codec.keeps_state), None):
        raise InputError(f"codec {stateful.name} keeps a state of its own, and cannot be tracked")
    return menu._replace(tracker=next(codec for codec in held.by_id.values() if isinstance(codec, TrackCodec)))


def _full_frames(held: Codecs, surface: Surface, options: SendOptions) -> Menu:
    if options.digital:
        codec = next(codec for codec in held.by_id.values() if codec.digital and codec.keeps_state == options.track)
        return Menu([codec], codec.lengths(surface))
    name = options.codec or next(
        (codec.name for codec in held.own if codec.lengths(surface) and not codec.tracks), AUTO_CODEC
    )
    if name == AUTO_CODEC:
        codecs = [x for x in held.by_id.values() if options.objective in x.auto_objectives and x.lengths(surface)]
    else:
        codecs = held.find(name, surface)
    spans = [codec.lengths(surface) for codec in codecs]
    symbols = options.symbols if options.rate is None else symbols_at_rate(options.rate, surface)
    if symbols is None:
        if any(codec.keeps_state for codec in codecs):
            raise InputError(f"codec {name} keeps state from map to map, and so takes a set length")
        are_fixed = all(len(span) == 1 for span in spans)
        lengths = sorted(span[0] for span in spans) if are_fixed else ladder(max(span[-1] for span in spans))
        options_count = sum(length in span for span in spans for length in lengths)
        return Menu(codecs, lengths, choice_symbols(options_count, options.link), options_count)
    able = [codec for codec, span in zip(codecs, spans, strict=True) if symbols in span]
    if not able:
        takes = {f"{span[0]} to {span[-1]}" if len(span) > 1 else str(span[0]) for span in spans}
        raise InputError(f"codec {name} takes {' or '.join(sorted(takes))} symbols for a {surface} map, not {symbols}")
    if (cost := choice_symbols(len(able), options.link)) > symbols / 2:  # too dear: every map gets the first codec
        return Menu(able[:1], [symbols])
    return Menu(able, [symbols - cost], cost, len(able))
