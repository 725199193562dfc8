"""What is checked: small trainings of the `kd_simt` recipe on the `toy` corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simtune._shared import suggest
from simtune.recipe import InputError
from simtune_trainables.huggingface.importing import FAMILIES
from simtune_trainables.policies.settings import POLICIES

OWN = "transformer"


@dataclass(frozen=True)
class Case:
    config: Mapping[str, Any]
    """The sections that differ from multipath without a teacher."""
    base: str | None = None
    """The kind of model that it starts from, if any: `OWN`, or a Hugging Face family."""
    updates: int = 20
    """Of which the last is compared."""

    @property
    def needs_extra(self) -> bool:
        return self.base in FAMILIES or "adapter" in self.config


def _policy(name: str, **more: Any) -> dict[str, Any]:
    """Without MMA's noise, since each kind of device draws other numbers."""
    return {"policy": {"type": name, **more} | ({"noise": 0} if name == "mma" else {})}


def translating(config: Mapping[str, Any]) -> Case:
    """A case that trains for long enough to write sentences that depend on their sources."""
    return Case(config, updates=120)


# At their usual weights, a fault in these terms could hide behind the cross-entropy's gradient.
_ATTRIBUTION = {"attribution": {"weight": 3}}
_ALONE = {"hrd": {"hrd_weight": 3, "opd": False}, "opd": {"hrd_weight": 0, "opd_weight": 3}}
_ON_A_BASE: dict[str, dict[str, Any]] = {
    "joint": {"kd": {"teacher": "joint"}},
    "adapter": {"adapter": {"rank": 4}, "kd": {"teacher": "base"}},
    "attribution": _ATTRIBUTION,
}

CASES = {
    **{f"policy/{name}": translating(_policy(name)) for name in POLICIES},
    "policy/mma-hard": translating(_policy("mma", variant="hard")),
    "policy/alignatt": translating(_policy("offline") | {"test_policy": "alignatt"}),
    **{
        f"{loss}/{teacher}": Case({"kd": {"teacher": teacher, **weights}})
        for loss, weights in _ALONE.items()
        for teacher in ("joint", "frozen")
    },
    **{
        f"attribution/{name}": Case(_policy(name) | _ATTRIBUTION, OWN)
        for name in ("multipath", "mma", "itst", "hmt")
    },
    f"{OWN}/adapter": Case(_ON_A_BASE["adapter"], OWN),
    **{
        f"{family}/{name}": Case(config, family)
        for family in FAMILIES
        for name, config in _ON_A_BASE.items()
    },
}


def chosen(names: Sequence[str]) -> list[str]:
    """The cases that have one of these as their name, or on either side of its slash."""
    words = {case: {case, *case.split("/")} for case in CASES}
    known = sorted(set[str]().union(*words.values()))
    for name in names:
        if name not in known:
            raise InputError(f"there is no check {name}; {suggest(name, known)}")
    return [case for case in CASES if not names or words[case].intersection(names)]
