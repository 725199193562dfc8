"""Read what runs have stored. Dashboards and commands use this, and never the store's insides."""

from simtune.store.files import checksum
from simtune.store.records import (
    CellRecord,
    CitedRow,
    DimensionRecord,
    ModelRecord,
    PublishedRecord,
    QuestionRecord,
    RowRecord,
    SearchedRecord,
    SweepRecord,
    point_label,
)
from simtune.store.store import Home
from simtune.stored.finals import final_model
from simtune.stored.provenance import Scoring, scorings, stage_costs, stage_versions
from simtune.stored.stages import (
    find_model,
    scored_inputs,
    stage_checkpoints,
    stage_input,
    stage_output,
)
from simtune.stored.sweeps import attach, read_sweep, result_rows, trial_rows, with_param_columns
from simtune.tracking.attachments import PAGE, TABLE

__all__ = [
    "PAGE",
    "TABLE",
    "CellRecord",
    "CitedRow",
    "DimensionRecord",
    "Home",
    "ModelRecord",
    "PublishedRecord",
    "QuestionRecord",
    "RowRecord",
    "Scoring",
    "SearchedRecord",
    "SweepRecord",
    "attach",
    "checksum",
    "final_model",
    "find_model",
    "point_label",
    "read_sweep",
    "result_rows",
    "scored_inputs",
    "scorings",
    "stage_checkpoints",
    "stage_costs",
    "stage_input",
    "stage_output",
    "stage_versions",
    "trial_rows",
    "with_param_columns",
]
