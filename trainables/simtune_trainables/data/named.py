"""Corpora that a sweep can ask for by name."""

import os
from collections.abc import Mapping
from pathlib import Path

from simtune.recipe import Download, InputError
from simtune.stored import checksum
from simtune_trainables.data import toy

LANGUAGES = {
    "mlqe-pe": {"ro", "en"},
    "multi30k": {"de", "en"},
    "tatoeba": {"zh", "en"},
    "toy": {"de", "en"},
}
SIZES = {
    "mlqe-pe": {"train": 7000, "valid": 1000, "test": 1000},
    "multi30k": {"train": 29_000, "valid": 1014, "test": 1000},
    "toy": toy.SIZES,
}
DOWNLOADED = ("mlqe-pe", "multi30k")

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


# MLQE-PE (Fomicheva et al. 2020), CC0.
MLQE_URL = (
    "https://raw.githubusercontent.com/sheffieldnlp/mlqe-pe/"
    "2a670a1140416cf80507b5a829659383c878feb8/data"
)
_MLQE_SHA256 = {
    "direct-assessments": {
        "train": "a3460e518bfb4d275bbab1a53736bbe31a1df1ff8de7d6cb898149612d57dc03",
        "dev": "9dfc90d6ada1da2d6d85ba856b34566af7067bf25f2b70efde079821c10b8b6c",
        "test": "da29ec0efb65e5c99b26b0c67c12544842d286b6fd5467d9c3dec25a3c07e6d9",
    },
    "post-editing": {
        "train": "6ee883ef9544eb19522a480301c16ad16ffe3dd6d2fcb5c618ce8830ac0121dc",
        "dev": "98efed3b997d7e0392a2993cd2b521216eed922a987ae18caa6dc646c035f681",
        "test": "01ec2fe1c832c49f8bb7fb6e2710afc6353913f35d129b43d73eabf517078126",
    },
}


def multi30k_file(split: str, language: str) -> Path | Download:
    """The copy under `SIMTUNE_DATA/multi30k`, gzipped or not, or else where to download it."""
    name = f"{_MULTI30K_STEMS[split]}.{language}"
    copies = {f"multi30k/{file}": _MULTI30K_SHA256[file] for file in (f"{name}.gz", name)}
    return _published("Multi30k", copies, f"{MULTI30K_URL}/{name}.gz")


def mlqe_files(split: str) -> list[Path | Download]:
    """The archive of scores and the archive of post-edits."""
    split = "dev" if split == "valid" else split
    name = f"ro-en-{split}.tar.gz"
    return [
        _published(
            "MLQE-PE", {f"mlqe-pe/{kind}/{name}": sums[split]}, f"{MLQE_URL}/{kind}/{split}/{name}"
        )
        for kind, sums in _MLQE_SHA256.items()
    ]


def tatoeba_file() -> Path:
    """Its exports keep growing, so none can be pinned for a download. The file may be absent."""
    folder = Path(os.path.expanduser(os.environ.get("SIMTUNE_DATA") or "SIMTUNE_DATA"), "tatoeba")
    copies = [folder.resolve() / name for name in ("cmn.txt", "cmn.txt.gz")]
    return next((path for path in copies if path.is_file()), copies[0])


def _published(corpus: str, copies: Mapping[str, str], url: str) -> Path | Download:
    """`copies` gives checksums by path under `SIMTUNE_DATA`, that of the download first."""
    if folder := os.environ.get("SIMTUNE_DATA"):
        for name, sha256 in copies.items():
            path = Path(os.path.expanduser(folder)).resolve() / name
            if path.is_file():
                _verify(corpus, path, sha256)
                return path
    name, sha256 = next(iter(copies.items()))
    folder, _, file = name.rpartition("/")
    remedy = f"put {file} in a folder named {folder}, and set SIMTUNE_DATA to its parent"
    return Download(url, sha256, remedy)


def _verify(corpus: str, path: Path, sha256: str) -> None:
    if checksum(path) != sha256:
        raise InputError(
            f"{path} differs from the published {corpus} file; replace it, or name your own files "
            "under data.train, data.valid and data.test"
        )
