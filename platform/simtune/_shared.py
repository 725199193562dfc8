"""What simtune's other packages take from the platform beyond `recipe`. None of it is public."""

from simtune.errors import suggest
from simtune.plugins import load_object, plugin_source
from simtune.scores import CURVES_FILE, corpus_scores, read_details
from simtune.settings import Context, UnknownSetting, choose

__all__ = [
    "CURVES_FILE",
    "Context",
    "UnknownSetting",
    "choose",
    "corpus_scores",
    "load_object",
    "plugin_source",
    "read_details",
    "suggest",
]
