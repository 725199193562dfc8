"""Word-by-word translation from Python."""

from simtune_trainables.decoding.live import Sentence
from simtune_trainables.decoding.text_stream import StreamingTranslator, TextStream

__all__ = ["Sentence", "StreamingTranslator", "TextStream"]
