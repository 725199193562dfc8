"""A SimulEval agent for an exported model. It needs the `simuleval` extra."""

import argparse

from simuleval.agents import TextToTextAgent
from simuleval.agents.actions import ReadAction, WriteAction
from simuleval.utils import entrypoint

from simtune_trainables.streaming import StreamingTranslator


@entrypoint  # type: ignore[untyped-decorator, unused-ignore]
class Agent(TextToTextAgent):  # type: ignore[misc]
    def __init__(self, args: argparse.Namespace) -> None:
        self._translator = StreamingTranslator(args.model, args.policy_latency, device=args.device)
        super().__init__(args)

    @staticmethod
    def add_args(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--model", required=True, help="A folder from `simtune export`.")
        # SimulEval would take `--latency` for an abbreviation of its own `--latency-metrics`.
        parser.add_argument("--policy-latency", type=float, help="The test-time k or δ.")

    def reset(self) -> None:
        super().reset()
        self._sentence, self._pushed = self._translator.start(), 0

    def policy(self) -> ReadAction | WriteAction:
        arrived, self._pushed = self.states.source[self._pushed :], len(self.states.source)
        words = self._sentence.push(" ".join(arrived), last=self.states.source_finished)
        # SimulEval reads a word before every call, so all that is ready must go out in one write.
        if words or self._sentence.finished:
            return WriteAction(" ".join(words), finished=self._sentence.finished)
        return ReadAction()
