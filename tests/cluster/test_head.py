"""`simtune run --address`, on a head alone."""

import shutil

from lab import FOLDER, write_sweep
from rig.machines import HEAD


def test_hidden_files_stay_behind(machines):
    machines.start_head()
    project = machines.disk("head") / "project"
    (project / "mylab").mkdir(parents=True)
    shutil.copy(FOLDER / "recipe.py", project / "mylab" / "__init__.py")
    for name in (".env", "words.txt"):
        (project / "mylab" / name).write_text(name)
    write_sweep(project, trainable="mylab:Lab", runtime_env={"py_modules": ["mylab"]})
    command = ("simtune", "run", "project/lab.yaml", "--address", f"{HEAD}:6379")
    done = machines.run(*command, on="head")
    assert done.returncode == 0 and "105.00" in done.stdout, done.stdout + done.stderr
    copies = machines.disk("head").glob("ray/session_*/runtime_resources/**/mylab/*")
    assert {file.name for file in copies} - {"__pycache__"} == {"__init__.py", "words.txt"}
