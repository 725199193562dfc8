"""Make a store that holds every kind of stage and record, and an exported model of each kind.

    PYTHONPATH=tests python tests/data/make_wide_fixture.py

Run it once for each new format. It never touches the folder of an earlier one.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from simtune_trainables.data.toy import toy_pairs
from translation.pretrained import write_model

HERE = Path(__file__).resolve().parent
DATA = {"source": "de", "target": "en"} | {
    split: {"source": f"{split}.de", "target": f"{split}.en"}
    for split in ("train", "valid", "test")
}
OWN = {
    "data": DATA | {"subwords": {"size": 200}},
    "model": {"preset": "micro", "width": 16, "ffn": 8, "encoder_layers": 1, "decoder_layers": 1},
    "train": {"updates": 150, "lr": 0.03, "validate_every": 75, "keep_last": 0},
}
PLAIN = OWN | {"kd": {"enabled": False}}
BLEU = {"metrics": ["bleu"]}
SWEEPS = {
    "search": {
        "trainable": "kd_simt",
        "config": OWN | {"train": OWN["train"] | {"keep_last": 2}, "kd": {"teacher": "frozen"}},
        "search": {
            "sampler": "grid",
            "pruner": "successive_halving",
            "space": {"kd.opd_weight": {"values": [0.1, 300]}},
        },
        "evaluate": {"metrics": ["bleu", "al", "hr"], "analyses": ["unknown"]},
    },
    "policies": {
        "trainable": "kd_simt",
        "config": PLAIN,
        "grid": {"policy": ["offline", "wait_k", "multipath", "mma", "itst", "hmt"]},
        "evaluate": BLEU,
    },
    "finetuning": {
        "trainable": "attribution",
        "config": {
            "data": DATA,
            "base": {"kd_simt": PLAIN},
            "train": {"updates": 4, "validate_every": 4, "keep_last": 0},
        },
        "variants": {"attribution": {}},
        "evaluate": BLEU,
    },
    "huggingface": {
        "trainable": "attribution",
        "config": {
            "data": DATA,
            "base": {"huggingface": "./t5", "prefix": "der mann: "},
            "train": {"updates": 150, "lr": 0.03, "validate_every": 150, "keep_last": 0},
        },
        "variants": {"control": {"attribution.weight": 0}},
        "evaluate": BLEU,
    },
    "plugin": {
        "trainable": "kd_simt",
        "config": PLAIN | {"policy": {"type": "in_chunks:InChunks", "size": 2}},
        "evaluate": BLEU,
    },
    "recipe": {
        "trainable": "halving:Halving",
        "config": {},
        "search": {"sampler": "grid", "space": {"steps": {"values": [1, 3]}}},
    },
}


def write_project(project):
    project.mkdir()
    seen = set()
    for split, length in (("train", 150), ("valid", 5), ("test", 5)):
        short = {s: t for s, t in toy_pairs(split) if len(s.split()) < 8 and s not in seen}
        pairs = list(short.items())[:length]
        seen |= short.keys()
        for language, side in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
            (project / f"{split}.{language}").write_text("".join(f"{s}\n" for s in side), "utf-8")
    write_model("t5", project)
    shutil.rmtree(project / "t5-scratch")
    shutil.copy(HERE.parents[1] / "examples" / "in_chunks.py", project)
    page = (HERE.parents[1] / "docs" / "architecture.md").read_text("utf-8")
    (project / "halving.py").write_text(page.split("```python\n")[1].partition("```")[0])
    for name, sweep in SWEEPS.items():
        (project / f"{name}.yaml").write_text(json.dumps(sweep, indent=1) + "\n")


def fill(folder):
    def simtune(*arguments, text=""):
        command = [sys.executable, "-B", "-m", "simtune", *arguments, "--home", folder / "store"]
        options = {"input": text, "encoding": "utf-8", "stdout": subprocess.PIPE}
        return subprocess.run(command, cwd=folder / "project", check=True, **options).stdout

    write_project(folder / "project")
    rows = {n: json.loads(simtune("run", f"{n}.yaml", "--no-ray", "--json")) for n in SWEEPS}
    trials = {n: json.loads(simtune("results", n, "--trials", "--json")) for n in SWEEPS}
    models = {row["cell"].rpartition("=")[2]: row["model"] for row in rows["policies"]}
    models["t5"] = rows["huggingface"][0]["model"]
    sources, translations = (folder / "project" / "test.de").read_text("utf-8"), {}
    for name, model in models.items():
        simtune("export", model, folder / "models" / name)
        lines = simtune("translate", folder / "models" / name, "--json", text=sources)
        translations[name] = list(map(json.loads, lines.splitlines()))
    for path in list(folder.glob("store/**/mlflow*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    stages = (folder / "store" / "stages").glob("*/*")
    keys = sorted(f"{s.parent.name}/{s.name}" for s in stages if s.parent.name.endswith("ning"))
    expected = {"rows": rows, "trials": trials, "trainings": keys, "translations": translations}
    text = json.dumps(expected, ensure_ascii=False, indent=1)
    (folder / "expected.json").write_text(f"{text}\n", "utf-8")


def main():
    with tempfile.TemporaryDirectory(prefix="simtune-") as scratch:
        fill(Path(scratch))
        number = json.loads(Path(scratch, "store", "format.json").read_text())["format"]
        shutil.copytree(scratch, HERE / f"format-{number}-wide")


if __name__ == "__main__":
    main()
