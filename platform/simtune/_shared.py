"""What simtune's other packages take from the platform beyond `recipe`. None of it is public."""

from simtune.errors import suggest
from simtune.metric import with_role
from simtune.names import check_names, distinct, file_name, markdown_text, normal_name
from simtune.plugins import code_key, load_object, text_key
from simtune.scores import CURVES_FILE, corpus_scores, read_details
from simtune.settings import Context, UnknownSetting, choose
from simtune.writing import marked, updating_folder, writing_file, writing_folder

__all__ = [
    "CURVES_FILE",
    "Context",
    "UnknownSetting",
    "check_names",
    "choose",
    "code_key",
    "corpus_scores",
    "distinct",
    "file_name",
    "load_object",
    "markdown_text",
    "marked",
    "normal_name",
    "read_details",
    "suggest",
    "text_key",
    "updating_folder",
    "with_role",
    "writing_file",
    "writing_folder",
]
