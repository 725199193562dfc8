"""What simtune's other packages take from the platform beyond `recipe`. None of it is public."""

from simtune.errors import suggest
from simtune.metric import of_sentences, side_by_side, with_role
from simtune.names import check_name, check_names, distinct, file_name, markdown_text, normal_name
from simtune.plugins import code_key, load_object, text_key
from simtune.scores import (
    CURVES_FILE,
    GROUPS_KIND,
    Grouping,
    corpus_scores,
    read_details,
    write_grouping,
)
from simtune.settings import Context, UnknownSetting, choose
from simtune.writing import marked, updating_folder, writing_file, writing_folder

__all__ = [
    "CURVES_FILE",
    "GROUPS_KIND",
    "Context",
    "Grouping",
    "UnknownSetting",
    "check_name",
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
    "of_sentences",
    "read_details",
    "side_by_side",
    "suggest",
    "text_key",
    "updating_folder",
    "with_role",
    "write_grouping",
    "writing_file",
    "writing_folder",
]
