"""From a request's options to the carrier, the codecs and the lengths that may carry its maps."""

import weakref
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from psi_codecs.base import Codec
from psi_codecs.registry import Codecs
from psi_codecs.track.codec import TrackCodec
from shared.boards.carrier import carriers_for
from shared.errors import InputError
from shared.link.channel import LinkModel
from shared.link.rate import choice_symbols, ladder, symbols_at_rate
from shared.options import AUTO_CODEC, SendOptions
from shared.surface import Surface


class Menu(NamedTuple):
    """A frame names its codec and length. For a rare codec it names an escape, and then which of the rare pairs."""

    carrier: Surface
    codecs: Sequence[Codec]
    lengths: Sequence[int]  # ascending; those of a rare codec's frames include `escape_symbols`
    choice_symbols: int = 0  # what the first choice costs
    options: int = 1  # that it chooses from
    escape_symbols: int = 0  # what the second costs
    tracker: TrackCodec | None = None  # for the maps of a tracked stream that get no full frame


class _Wishes(NamedTuple):
    """The options that a menu depends on."""

    codec: str | None
    rate: float | None
    symbols: int | None
    objective: str
    link: LinkModel
    digital: bool
    lossless: bool
    track: bool


# Those that have been worked out, for as long as their codecs are in use.
_menus = weakref.WeakKeyDictionary[Codecs, Callable[[Surface, _Wishes, bool], Menu]]()


def menu_for(held: Codecs, surface: Surface, options: SendOptions, has_states: bool = True) -> Menu:
    """For states, or else for ideal phases on a board. Raises InputError if no codec can do what the options ask."""
    if (made := _menus.get(held)) is None:
        made = _menus[held] = lru_cache(maxsize=32)(partial(_menu_for, weakref.proxy(held)))
    return made(surface, _Wishes(*(getattr(options, name) for name in _Wishes._fields)), has_states)


def _menu_for(held: Codecs, surface: Surface, options: _Wishes, has_states: bool) -> Menu:
    symbols = options.symbols if options.rate is None else symbols_at_rate(options.rate, surface)
    carriers = carriers_for(surface, has_states, options.lossless)
    if options.digital:
        codec = next(codec for codec in held.by_id.values() if codec.digital and codec.keeps_state == options.track)
        return Menu(carriers[0], [codec], codec.lengths(carriers[0]))
    name, carrier, codecs = _codecs_for(held, carriers, options)
    if symbols is None and any(codec.keeps_state for codec in codecs):
        raise InputError(f"codec {name} keeps state from map to map, and so takes a set length")
    menu = _for_a_target(carrier, codecs, options) if symbols is None else _at_length(carrier, codecs, options, symbols)
    if menu is None:
        spans = (codec.lengths(carrier) for codec in codecs if not codec.is_rare or len(codecs) == 1)
        takes = {f"{span[0]} to {span[-1]}" if len(span) > 1 else str(span[0]) for span in spans}
        raise InputError(f"codec {name} takes {' or '.join(sorted(takes))} symbols for a {surface} map, not {symbols}")
    if not options.track:
        return menu
    if stateful := next((codec for codec in menu.codecs if codec.keeps_state), None):
        raise InputError(f"codec {stateful.name} keeps a state of its own, and cannot be tracked")
    return menu._replace(tracker=next(codec for codec in held.by_id.values() if isinstance(codec, TrackCodec)))


def _codecs_for(held: Codecs, carriers: Sequence[Surface], options: _Wishes) -> tuple[str, Surface, list[Codec]]:
    """The codec's name, the first of the carriers that it fits, and its models."""
    own = (codec.name for codec in held.own if not codec.tracks and any(map(codec.lengths, carriers)))
    name, best = options.codec or next(own, AUTO_CODEC), carriers[0]
    if name == AUTO_CODEC:
        return (
            name,
            best,
            [x for x in held.by_id.values() if options.objective in x.auto_objectives and x.lengths(best)],
        )
    return name, *held.find_on_any(name, carriers)


def _for_a_target(carrier: Surface, codecs: Sequence[Codec], options: _Wishes) -> Menu:
    spans = [codec.lengths(carrier) for codec in codecs]
    are_listed = all(len(span) == 1 or not isinstance(span, range) or span.step > 1 for span in spans)
    lengths = sorted({k for span in spans for k in span}) if are_listed else ladder(max(span[-1] for span in spans))
    return _priced(
        Menu(carrier, codecs, lengths), [sum(length in span for length in lengths) for span in spans], options
    )


def _at_length(carrier: Surface, codecs: Sequence[Codec], options: _Wishes, symbols: int) -> Menu | None:
    if not (able := [codec for codec in codecs if symbols in codec.lengths(carrier)]):
        return None
    menu = _priced(Menu(carrier, able, []), [1] * len(able), options)
    if menu.choice_symbols > symbols / 2:  # too dear: every map gets the first codec
        return Menu(carrier, able[:1], [symbols])
    return menu._replace(lengths=[symbols - menu.choice_symbols])


def _priced(menu: Menu, length_counts: Sequence[int], options: _Wishes) -> Menu:
    """`length_counts` say how many lengths each codec may be given. Among themselves, rare codecs need no escape."""
    rare = sum(count for codec, count in zip(menu.codecs, length_counts, strict=True) if codec.is_rare)
    count, escape_symbols = sum(length_counts), 0
    if 0 < rare < count:
        count, escape_symbols = count - rare + 1, choice_symbols(rare, options.link)
    cost = choice_symbols(count, options.link)
    return menu._replace(choice_symbols=cost, options=count, escape_symbols=escape_symbols)
