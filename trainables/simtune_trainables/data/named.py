"""Corpora that a sweep can ask for by name."""

import functools
import hashlib
import os
from pathlib import Path

from simtune.recipe import Download, InputError

LANGUAGES = {"multi30k": {"de", "en"}, "toy": {"de", "en"}}

# Multi30k (Elliott et al. 2016), for non-commercial research.
MULTI30K_URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
_MULTI30K_STEMS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
_MULTI30K_SHA256 = {
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "test_2016_flickr.de.gz": "9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8",
    "test_2016_flickr.en.gz": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "train.de": "2c2b73fd2b548fbcde3a875e0a78d6ee94d498bfdee6bd3eae3945779e9ddf72",
    "train.en": "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
    "val.de": "660e09eb7e1da2f856ea13ee5ad3cf6d36b3d5b0b733c857e94c5747a3dfc660",
    "val.en": "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227",
    "test_2016_flickr.de": "4be6b5b3236b79c25475c6bb829800a7ce559e9ba7a1f6c2394fe4d40be46d16",
    "test_2016_flickr.en": "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182",
}


def multi30k_file(split: str, language: str) -> Path | Download:
    """The copy under `SIMTUNE_DATA/multi30k`, gzipped or not, or else where to download it."""
    name = f"{_MULTI30K_STEMS[split]}.{language}"
    if folder := os.environ.get("SIMTUNE_DATA"):
        for candidate in (f"{name}.gz", name):
            path = Path(folder, "multi30k", candidate).expanduser().resolve()
            if path.is_file():
                _verify(path, _MULTI30K_SHA256[candidate], path.stat().st_mtime_ns)
                return path
    return Download(
        f"{MULTI30K_URL}/{name}.gz",
        _MULTI30K_SHA256[f"{name}.gz"],
        remedy=f"put {name}.gz in a folder named multi30k, and set SIMTUNE_DATA to its parent",
    )


@functools.cache
def _verify(path: Path, sha256: str, modified: int) -> None:
    if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        raise InputError(
            f"{path} differs from the published Multi30k file; replace it, or name your own files "
            "under data.train, data.valid and data.test"
        )
