"""The GAPSCN family, as the nodes hold it."""

from psi_codecs.bundled import BundledCodec


class GapscnCodec(BundledCodec):
    name, model = "gapscn", "psi_codecs.gapscn.model:Gapscn"


class SGapscnCodec(BundledCodec):
    name, model = "s-gapscn", "psi_codecs.gapscn.model:SGapscn"


class PscdnCodec(BundledCodec):
    name, model = "pscdn", "psi_codecs.gapscn.model:Pscdn"


class AttentionCsiNetCodec(BundledCodec):
    name, model = "attention-csinet", "psi_codecs.gapscn.model:AttentionCsiNet"


class SaldrCodec(BundledCodec):
    name, model = "saldr", "psi_codecs.gapscn.model:Saldr"
