"""A SimulEval agent for an exported model. It needs the `simuleval` extra."""

import argparse
import functools
import tempfile
from pathlib import Path

from simuleval.agents import TextToTextAgent
from simuleval.agents.actions import ReadAction, WriteAction
from simuleval.utils import entrypoint

from simtune.recipe import InputError
from simtune_trainables.data.plain import Plain, to_plain
from simtune_trainables.data.text import Role, read_lines, write_lines
from simtune_trainables.data.units import split_units, unit_of, unsegmented
from simtune_trainables.metrics.tokenizers import tokenizer_for
from simtune_trainables.streaming import StreamingTranslator


def _instead(copy: Path, given: str) -> str:
    return str(copy)


@entrypoint  # type: ignore[untyped-decorator, unused-ignore]
class Agent(TextToTextAgent):  # type: ignore[misc]
    def __init__(self, args: argparse.Namespace) -> None:
        self._translator = StreamingTranslator(
            args.model,
            args.policy_latency,
            device=args.device,
            test_policy=getattr(args, "test_policy", None),
        )
        tokenizer = self._translator.model.tokenizer
        self._units, self._marker = tokenizer.units, tokenizer.marker
        self._scratch = tempfile.TemporaryDirectory()
        if parser := getattr(args, "simuleval_parser", None):
            self._count_as_we_do(parser, args)
        super().__init__(args)

    @staticmethod
    def add_args(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--model", required=True, help="A folder from `simtune export`.")
        # SimulEval would take `--latency` for an abbreviation of its own `--latency-metrics`.
        parser.add_argument("--policy-latency", type=float, help="The test-time k or δ.")
        parser.add_argument("--test-policy", help="A test-time rule, as for `simtune translate`.")
        parser.set_defaults(simuleval_parser=parser)

    def _count_as_we_do(self, parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
        """SimulEval counts what lies between spaces, so it gets copies with the model's units.

        It parses its options again once the agent is made, which is when these take effect.
        """
        unit = "word" if self._units[1] == "word" else "char"
        parser.add_argument("--eval-latency-unit", choices=sorted({unit, "char"}), default=unit)
        copies: dict[str, list[str]] = {}
        if args.source:
            copies["source"] = list(map(self._in_units, self._read(args.source, "source")))
        if args.target:
            references = [line.text for line in self._read(args.target, "reference")]
            if unit_of(references) == "word":
                references = [unsegmented(line, self._units[1]) for line in references]
            copies["target"] = references
            parser.set_defaults(sacrebleu_tokenizer=tokenizer_for(references))
        for name, lines in copies.items():
            path = Path(self._scratch.name, name)
            write_lines(path, lines)
            parser.add_argument(f"--{name}", type=functools.partial(_instead, path))

    def _read(self, file: str, role: Role) -> list[Plain]:
        lines, keep = list(read_lines(Path(file), role)), self._translator.model.usage.keeps_tokens
        return to_plain(lines, marker=self._marker, keep_tokens=keep)

    def _in_units(self, line: Plain) -> str:
        """A word that the user has split arrives whole, with the marks between its pieces."""
        if self._marker:
            return line.marked(self._marker).replace(f"{self._marker} ", self._marker)
        return " ".join(split_units(line.text, self._units[0]))

    def reset(self) -> None:
        super().reset()
        self._sentence, self._pushed = self._translator.start(), 0

    def policy(self) -> ReadAction | WriteAction:
        arrived, self._pushed = self.states.source[self._pushed :], len(self.states.source)
        text = " ".join(arrived)
        if self._marker:
            text = text.replace(self._marker, f"{self._marker} ")
        elif len(split_units(text, self._units[0])) > len(arrived):
            raise InputError(
                f"SimulEval sent {text[:20]!r} as one word, and the model reads "
                f"{self._units[0]}s; put a space between those in the source"
            )
        words = self._sentence.push(text, last=self.states.source_finished)
        # SimulEval reads a word before every call, so all that is ready must go out in one write.
        if words or self._sentence.finished:
            return WriteAction(" ".join(words), finished=self._sentence.finished)
        return ReadAction()
