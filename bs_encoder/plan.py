"""From a request's options to the models and lengths that may carry its maps."""

from collections.abc import Sequence
from dataclasses import dataclass

from psi_codecs.registry import codec_class
from shared.errors import InputError
from shared.link.rate import CHOICE_SYMBOLS, ladder, symbols_at_rate
from shared.models.bundle import Bundle
from shared.models.catalog import Catalog
from shared.options import AUTO_CODEC, SendOptions
from shared.surface import Surface


@dataclass(frozen=True)
class Plan:
    surface: Surface
    options: SendOptions
    bundles: Sequence[Bundle] = ()  # none on the digital channel
    lengths: Sequence[int] = ()  # ascending: the symbols that a codec may use
    overhead: int = 0  # the symbols that naming the choice costs


def make_plan(catalog: Catalog, surface: Surface, options: SendOptions) -> Plan:
    """Raises InputError if no model can do what the options ask."""
    if options.digital:
        return Plan(surface, options)
    codec = options.codec or next((bundle.codec for bundle in catalog.own if bundle.fits(surface)), AUTO_CODEC)
    if codec == AUTO_CODEC:
        fitting = (bundle for bundle in catalog.bundles if bundle.fits(surface))
        bundles = [each for each in fitting if options.objective in codec_class(each.codec).auto_objectives]
    else:
        bundles = catalog.find(codec, surface)
    spans = [bundle.lengths(surface) for bundle in bundles]
    symbols = options.symbols if options.rate is None else symbols_at_rate(options.rate, surface)
    if symbols is None:
        if all(len(span) == 1 for span in spans):  # models of fixed length: with one, there is no choice to name
            return Plan(surface, options, bundles, sorted(span[0] for span in spans), CHOICE_SYMBOLS * (len(spans) > 1))
        return Plan(surface, options, bundles, [rung - CHOICE_SYMBOLS for rung in ladder(spans[0][-1])], CHOICE_SYMBOLS)
    overhead = CHOICE_SYMBOLS * (codec == AUTO_CODEC)
    able = [each for each, span in zip(bundles, spans, strict=True) if symbols in span and symbols > overhead]
    if not able:
        takes = {f"{span[0] + overhead} to {span[-1]}" if len(span) > 1 else str(span[0]) for span in spans}
        raise InputError(f"codec {codec} takes {' or '.join(sorted(takes))} symbols for a {surface} map, not {symbols}")
    return Plan(surface, options, able, [symbols - overhead], overhead)
