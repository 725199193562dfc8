"""A user's project: a sweep, a loss in a package of their own, and a corpus in files."""

import gzip
from pathlib import Path

from simtune_trainables.data.toy import toy_pairs

EXAMPLES = Path(__file__).parents[2] / "examples"
SWEEP = """\
name: {name}
trainable: kd_simt
config:
  data:
    source: de
    target: en
    train: {{source: ../corpus/train.de.gz, target: ../corpus/train.en.gz}}
    valid: {{source: {folder}/corpus/valid.de, target: {folder}/corpus/valid.en}}
    test: {{source: ../corpus/test.de, target: ../corpus/test.en}}
  model: {{preset: micro}}
  train: {{updates: {updates}, validate_every: 10, batch_tokens: 400}}
  kd.losses.match: {{type: "mylab.losses:AttentionMatch", weight: 0.5}}
evaluate:
  metrics: [bleu, al, hr]
runtime_env:
  py_modules: [../mylab]
"""
GATE = """

class AttentionMatch(AttentionMatch):
    '''Stands still on a node whose allowance of updates is used up, so the test sets the pace.'''

    def forward(self, *arguments):
        import pathlib, time

        allowance = pathlib.Path.home() / "allowance"
        if allowance.exists() and (left := int(allowance.read_text())):
            allowance.write_text(str(left - 1))
        elif allowance.exists():
            allowance.with_name("waiting").touch()
            while not allowance.with_name("released").exists():
                time.sleep(0.2)
        return super().forward(*arguments)
"""


def write_project(folder, name, updates, more="", code=""):
    """Returns the sweep file. `more` is added to that, and `code` to the loss's module."""
    for part in ("corpus", "mylab", "sweeps"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for split, length in (("train", 1500), ("valid", 20), ("test", 40)):
        for language, side in zip(
            ("de", "en"), zip(*toy_pairs(split)[:length], strict=True), strict=True
        ):
            content = "".join(f"{line}\n" for line in side).encode()
            path = folder / "corpus" / f"{split}.{language}"
            if split == "train":
                path, content = Path(f"{path}.gz"), gzip.compress(content, mtime=0)
            path.write_bytes(content)
    (folder / "mylab" / "__init__.py").touch()
    (folder / "mylab" / "losses.py").write_text(
        (EXAMPLES / "attention_match.py").read_text() + code
    )
    path = folder / "sweeps" / f"{name}.yaml"
    path.write_text(SWEEP.format(name=name, folder=folder, updates=updates) + more)
    return path
