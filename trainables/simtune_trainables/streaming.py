"""Word-by-word translation from Python."""

from simtune_trainables.decoding.live import Sentence, StreamingTranslator

__all__ = ["Sentence", "StreamingTranslator"]
