"""`scripts/install.py` hands uv the settings that the real pip reports."""

import os
import runpy
from pathlib import Path

SCRIPT = runpy.run_path(Path(__file__).parents[2] / "scripts" / "install.py")
CONFIG = """
[global]
index-url = https://general.invalid/simple
extra-index-url = https://general.invalid/more
find-links =
    wheels
    https://lab.invalid/wheels?torch=cpu
[install]
index-url = https://install.invalid/simple
extra-index-url = https://install.invalid/more
[download]
index-url = https://download.invalid/simple
"""


def test_the_environment_beats_the_install_section_which_beats_the_global_one(
    tmp_path, monkeypatch
):
    (tmp_path / "pip.conf").write_text(CONFIG)
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://a.invalid  https://b.invalid")
    expected = {
        "UV_INDEX_URL": "https://install.invalid/simple",
        "UV_EXTRA_INDEX_URL": "https://a.invalid https://b.invalid",
        "UV_FIND_LINKS": "wheels,https://lab.invalid/wheels?torch=cpu",
    }
    assert expected.items() <= SCRIPT["uv_variables"](SCRIPT["pip_settings"]()).items()
