"""A comparison in plain words: its verdict, and what would decide it if it has none."""

from collections.abc import Sequence
from dataclasses import dataclass

from simtune.comparing.comparison import Comparison, is_tuned_on
from simtune.evidence.advice import MOST_SEEDS, Advice, advise
from simtune.evidence.looks import ALPHA
from simtune.recipe import Metric
from simtune_dashboards.glossary import counted

_MOST_DIGITS = 12
_SOME_SEEDS = "seeds: {min: 3, max: 8}"
_OPENINGS = {
    "helped": "{ours} helped, against {theirs}",
    "hurt": "{ours} hurt, against {theirs}",
    "same": "{ours} is the same as {theirs} in {label}, within the margin of {margin}",
    "trade-off": "{ours} is a trade-off against {theirs}",
    "ahead": "{ours} is ahead of {theirs} on these sentences, but one seed may be luck",
    "behind": "{ours} is behind {theirs} on these sentences, but one seed may be luck",
    "undecided": "{seeds} cannot tell {ours} from {theirs}",
}


@dataclass(frozen=True)
class Figures:
    """A difference as text, with the interval that its verdict rests on."""

    value: str
    interval: str
    confidence: str

    @staticmethod
    def of(each: Comparison) -> "Figures":
        assert each.estimate
        alpha, margin = interval_level(each), each.decision and each.decision.question.margin
        marks = [0, margin, -margin] if margin else [0]
        values = each.estimate.value, *each.estimate.interval(alpha)
        value, low, high = signed(values, each.declared, marks)
        return Figures(value, f"{low} to {high}", _confidence(alpha))


def _confidence(alpha: float) -> str:
    digits = next(n for n in range(1, _MOST_DIGITS) if 100 * alpha >= 10**-n)
    return f"{round(100 * (1 - alpha), digits):.12g}%"


def interval_level(each: Comparison) -> float:
    """That of the interval which decides it: 5% for one that is not tested."""
    if each.decision is None or each.decision.reading is None:
        return ALPHA
    return 2 * each.decision.question.looks.level if each.verdict == "same" else each.decision.alpha


def signed(values: Sequence[float], metric: Metric, marks: Sequence[float] = (0,)) -> list[str]:
    """With as many digits as it takes to show on which side of each mark they lie."""
    scaled = [round(value * metric.scale, _MOST_DIGITS - 3) + 0.0 for value in values]
    pairs = [(value, mark * metric.scale) for value in scaled for mark in marks]

    def clear(digits: int) -> bool:
        shown = ((round(value, digits) - mark, value - mark) for value, mark in pairs)
        return all(rounded * exact > 0 or exact == 0 for rounded, exact in shown)

    digits = next(filter(clear, range(metric.digits, _MOST_DIGITS)), metric.digits)
    return [f"{value:+.{digits}f}" for value in scaled]


def where(each: Comparison) -> str:
    if each.setting is not None:
        return next(p.title for p in each.curve.points if p.setting == each.setting)
    if each.latencies is None:
        return ("their own settings" if each.apart else "equal settings") if each.estimate else ""
    start, end = each.latencies
    ends = dict.fromkeys(f"{latency:.2f}" for latency in sorted(each.latencies))
    return f"{each.axis} {(' to ' if start < end else ' and ').join(ends)}"


def is_across(each: Comparison) -> bool:
    return each.curve.record is not each.baseline.record


def direction(each: Comparison) -> str | None:
    return each.decision.question.direction if each.decision else each.declared.direction


def side(each: Comparison) -> str:
    assert each.estimate
    return "better" if (each.estimate.value > 0) == (direction(each) == "max") else "worse"


def stands_out(each: Comparison) -> bool:
    """Whether its 95% interval leaves out 0."""
    return each.estimate is not None and each.estimate.p < ALPHA


def has_amount(each: Comparison) -> bool:
    return each.estimate is not None and each.verdict != "unfinished" and not each.pair.identical


def sentence(each: Comparison) -> str:
    """Of a comparison of two whole curves."""
    return f"{_opening(each)}: {_change(each)}." if has_amount(each) else headline(each)


def headline(each: Comparison) -> str:
    """The sentence without its numbers."""
    ours, theirs, verdict = each.curve.title, each.baseline.title, each.verdict
    if verdict == "unfinished":
        return f"No verdict yet on {ours} against {theirs}: {_awaited(each)}."
    if each.estimate is None:
        label, lost = each.declared.label, f"; {_lost(each)}" if each.lost else ""
        return f"{ours} and {theirs} cannot be compared on {label}: {each.obstacle}{lost}."
    if each.pair.identical:
        return f"{ours} has the very same models and outputs as {theirs}, so nothing can differ."
    return f"{_opening(each)}."


def _opening(each: Comparison) -> str:
    ours, theirs, decision = each.curve.title, each.baseline.title, each.decision
    if decision is None:
        found = f"looks {side(each)} than" if stands_out(each) else "cannot be told from"
        opening = (
            f"{ours} {found} {theirs} in {each.declared.label}. This is exploratory, since "
            f"{_why_untested(each)}"
        )
    elif each.verdict == "undecided" and each.lost:
        return f"No verdict on {ours} against {theirs}, since {_lost(each)}"
    elif each.verdict == "undecided" and decision.significant:
        return f"No verdict on {ours} against {theirs}, since {each.declared.pitfall}"
    else:
        seeds = "One seed" if each.seeds == 1 else f"These {each.seeds} seeds"
        margin = f"{(decision.question.margin or 0) * each.declared.scale:g}"
        opening = _OPENINGS[each.verdict].format(
            ours=ours, theirs=theirs, seeds=seeds, margin=margin, label=each.declared.label
        )
        if decision.significant and decision.negligible:
            sure = _confidence(2 * decision.question.looks.level)
            opening += f", by an amount smaller than the margin of {margin} (at {sure} confidence)"
    return f"{opening}, and {_lost(each)}" if each.lost else opening


def _why_untested(each: Comparison) -> str:
    if is_across(each):
        return "the two are from different sweeps"
    if is_tuned_on(each.curve):
        return "a search chose by these very sentences"
    if each.family:
        return f"an ablation is tested only once {each.baseline.title} has helped"
    return "it is no headline comparison"


def _change(each: Comparison) -> str:
    figures, seeds = Figures.of(each), f"; {each.seeds} seeds" * (each.seeds > 1)
    text = (
        f"{each.curve.title} changes {each.declared.label} by {figures.value} "
        f"({figures.confidence} interval {figures.interval}{seeds}; at {where(each)})"
    )
    if (guard := each.guard) is None or guard.metric == each.metric:
        return text
    record = each.curve.record
    metric = (record.unreported | record.metrics)[guard.metric]
    if (estimate := guard.difference.estimate) is None:
        return f"{text}, and its {metric.label or guard.metric} is not known"
    [value] = signed([estimate.value], metric, [0, guard.margin, -guard.margin])
    if each.decision and each.decision.reading and each.decision.reading.guard == "broken":
        margin = f"{guard.margin * metric.scale:g}"
        loss = f"{metric.label} by {value}, a loss of more than the margin of {margin}"
        return f"{text}, {'and' if each.verdict in ('hurt', 'behind') else 'but'} {loss}"
    return f"{text}, and {metric.label} by {value}"


def _lost(each: Comparison) -> str:
    return f"{counted(each.lost, 'seed')} diverged or failed"


def _awaited(each: Comparison) -> str:
    assert each.decision
    record, seeds = each.curve.record, each.decision.seeds
    if any(trial.state == "failed" for trial in record.trials):
        return "trials have failed, so the search is unfinished"
    if any(cell.state == "searching" for cell in record.cells):
        return "the search is unfinished"
    return f"the look at {counted(seeds, 'seed')} is unfinished"


def next_step(each: Comparison) -> str:
    """What would decide a primary comparison, or nothing if it is decided."""
    decision, estimate = each.decision, each.estimate
    if decision is None or estimate is None or each.pair.identical:
        return ""
    if each.verdict == "undecided" and each.lost:
        return "The seeds that are left may be the lucky ones; mend the cause, and run it again."
    if each.verdict == "undecided" and decision.significant:
        assert each.guard
        return (
            f"A verdict needs {each.guard.metric} too: list it in evaluate.metrics and give the "
            "test set references, or add an estimate of quality that needs none."
        )
    if decision.seeds == 1 and each.verdict in ("undecided", "ahead", "behind"):
        return f"For a verdict on the method, add seeds: write `{_SOME_SEEDS}` in the sweep file."
    if each.verdict != "undecided":
        return ""
    advice = advise(decision, estimate)
    metric, noise = each.declared, "seeds" if advice.seeds_dominate else "test sentences"
    detectable = signed([advice.detectable], metric)[0].lstrip("+")
    parts = [
        f"This test could have found a difference of about {detectable}, and most of the noise "
        f"comes from the {noise}."
    ] * (advice.detectable > 0)
    parts.append(_remedy(each, advice))
    if decision.question.margin is None and each.seeds > 1:
        line = f"margins: {{{each.metric}: NUMBER}}"
        parts.append(f"To let it be `same`, write the least that matters as `{line}` in evaluate.")
    return " ".join(parts)


def _remedy(each: Comparison, advice: Advice) -> str:
    if advice.seeds is None:
        return (
            f"Neither {MOST_SEEDS} seeds nor a larger test set would decide a difference so small."
        )
    question = each.curve.record.question
    if advice.sentences > 1:
        also = f", with {advice.seeds} seeds" * (advice.seeds > each.seeds)
        return (
            "More seeds alone cannot help. A test set of about "
            f"{advice.sentences * each.sentences:,} sentences would decide it{also}."
        )
    if question.out_of_time and advice.seeds <= len(question.seeds):
        return f"About {advice.seeds} seeds would decide it, but time ran out: raise budget.hours."
    seeds, taken = question.seeds, each.curve.record.search_seed
    first = 1 if seeds[0] == 2 and taken == 1 else seeds[0]
    start = f", first: {first}" * (first != 1)
    line = f"seeds: {{min: {question.looks[0]}, max: {advice.seeds}{start}}}"
    own = [seed for seed in range(first, first + len(seeds) + 1) if seed != taken]
    if seeds != own[: len(seeds)]:  # a range would leave these models unused
        more = range(max(seeds) + 1, max(seeds) + 1 + advice.seeds - len(seeds))
        line = f"seeds: {[*seeds, *more]}"
    return f"About {advice.seeds} seeds would decide it: write `{line}` in the sweep file."
