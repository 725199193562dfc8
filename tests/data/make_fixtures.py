"""Make a small store and an exported model from `toy`, which every later release must open.

    python tests/data/make_fixtures.py

Run it once for each new format. It never touches the folder of an earlier one.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from simtune.store.formats import FORMAT
from simtune_trainables.data.toy import toy_pairs

SWEEP = """\
trainable: kd_simt
config:
  data:
    corpus: toy
    source: de
    target: en
    train: {corpus: toy, split: test}
    test: {corpus: toy, split: valid}
  model: {preset: micro, width: 24, ffn: 32, encoder_layers: 1, decoder_layers: 1}
  train: {updates: 300}
  kd.enabled: false
search:
  sampler: grid
  space: {train.lr: {values: [0.01]}}
evaluate:
  latency: {multipath: [5]}
  metrics: [bleu, al]
"""


def main():
    folder = Path(__file__).resolve().parent / f"format-{FORMAT}"
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:

        def simtune(*arguments, text=""):
            command = [sys.executable, "-m", "simtune", *arguments, "--home", folder / "store"]
            options = {"input": text, "encoding": "utf-8", "stdout": subprocess.PIPE}
            return subprocess.run(command, cwd=scratch, check=True, **options).stdout

        Path(scratch, "kept.yaml").write_text(SWEEP)
        rows = json.loads(simtune("run", "kept.yaml", "--no-ray", "--json"))
        simtune("export", rows[0]["model"], folder / "model")
        simtune("gc", "--checkpoints", "--yes")
        sources = [source for source, _ in toy_pairs("test")[:5]]
        translations = simtune("translate", folder / "model", text="\n".join(sources)).splitlines()
    for path in list(folder.glob("store/**/mlflow*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    expected = {"rows": rows, "translations": dict(zip(sources, translations, strict=True))}
    text = json.dumps(expected, ensure_ascii=False, indent=1)
    (folder / "expected.json").write_text(f"{text}\n", "utf-8")


if __name__ == "__main__":
    main()
