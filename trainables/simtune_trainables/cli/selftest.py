"""`simtune selftest`"""

import math
import tempfile
from dataclasses import asdict, astuple
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simtune.cli.options import JsonOption, print_json

if TYPE_CHECKING:
    from simtune_trainables.selftest.comparison import Check


class Device(StrEnum):
    cuda = "cuda"
    cpu = "cpu"


def selftest(
    checks: Annotated[
        list[str] | None,
        typer.Argument(metavar="CHECKS", help="Only these, such as policy/mma, or t5."),
    ] = None,
    device: Annotated[Device, typer.Option(help="What is checked.")] = Device.cuda,
    preset: Annotated[
        str | None, typer.Option(help="The model that is timed. Default: paper, or tiny on a CPU.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a GPU trains and translates as the CPU does, and measure its speed."""
    import torch

    from simtune._shared import suggest
    from simtune.recipe import InputError
    from simtune_trainables.device import need_cuda, prepare_device
    from simtune_trainables.networks.settings import PRESETS
    from simtune_trainables.plugins import need_extra
    from simtune_trainables.selftest.bench import Bench
    from simtune_trainables.selftest.cases import CASES, chosen
    from simtune_trainables.selftest.comparison import compare
    from simtune_trainables.selftest.speed import measure

    def say(line: str) -> None:
        typer.echo(line, err=as_json)

    gpu, names = device == Device.cuda, chosen(checks or ())
    if (preset := preset or ("paper" if gpu else "tiny")) not in PRESETS:
        raise InputError(f"--preset: there is no preset {preset}; {suggest(preset, PRESETS)}")
    missing = [module for module in ("transformers", "peft") if not find_spec(module)]
    skipped = [name for name in names if missing and CASES[name].needs_extra]
    if skipped == names:
        need_extra("huggingface", InputError, missing[0])
    if gpu:
        need_cuda("this command checks a GPU", "add --device cpu")
    place = prepare_device(cpus=1, gpus=gpu)
    about = {"device": torch.cuda.get_device_name() if gpu else "CPU", "torch": torch.__version__}
    say("{device} against the CPU in float32, with torch {torch}\n".format(**about))
    say(_row("check", "precision", "loss (limit)", "gradient (limit)", "sentences (limit)", ""))
    found = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        for name in (name for name in names if name not in skipped):
            for check in compare(bench, name, gpu):
                found.append(check)
                say(_line(check))
        passed = sum(check.passed for check in found)
        speed = measure(preset, place, bench.folder()) if passed == len(found) else None
    say(f"\n{passed} of {len(found)} checks passed.")
    if skipped:
        say(f"Not checked, since they need the extra huggingface: {', '.join(skipped)}")
    if speed:
        say(
            f"The preset {preset} trains {speed.tokens_per_second:,.0f} tokens a second: "
            f"{speed.share_of_peak:.0%} of the peak of {speed.peak_flops / 1e9:,.0f} GFLOP/s."
        )
    if as_json:
        print_json(
            {
                **about,
                "passed": passed == len(found),
                "checks": [asdict(check) | {"passed": check.passed} for check in found],
                "skipped": skipped,
                "speed": speed and asdict(speed),
            }
        )
    raise typer.Exit(int(passed < len(found)))


def _row(*cells: str) -> str:
    return "{:21} {:9} {:>17} {:>17} {:>17}  {}".format(*cells).rstrip()


def _line(check: "Check") -> str:
    errors = astuple(check.errors) if check.errors else (math.nan,) * 3
    pairs = zip(errors, astuple(check.tolerance), strict=True)
    result = "ok" if check.passed else f"FAILED {check.failure or ''}"
    cells = (f"{error:.2g} ({limit:g})" for error, limit in pairs)
    return _row(check.name, check.precision, *cells, result)
