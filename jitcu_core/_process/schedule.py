"""Orders a stage's work: expands staged steps, and falls back to the plain command on failure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from jitcu_core._interface.compiler_log import Report
from jitcu_core._interface.toolchain import Staging, Step
from jitcu_core.errors import JitcuError

NO_REPORT = Report("")


@dataclass
class Outcome:
    step: Step
    status: int = 0
    output: str = ""
    trace: str = ""  # the standard output of a step that traces its inputs
    timed_out: bool = False
    staging_failure: str = ""  # why its command ran in place of its staging
    report: Report = NO_REPORT  # from an action; the builder adds what it reads in the output


Done = Callable[[Outcome], None]


class Schedule:
    """`waiting` holds what can start now, each with the function to call when it has ended."""

    def __init__(self) -> None:
        self.waiting: list[tuple[Step, Done]] = []

    def add(self, step: Step, done: Done) -> None:
        def ended(outcome: Outcome) -> None:
            if outcome.status and step.shortcut:
                self.add(replace(step, shortcut=()), done)
            else:
                done(outcome)

        if step.staging:
            self._resume(step, step.staging(step), None, ended)
        else:
            self.waiting.append((step, ended))

    def _resume(
        self, step: Step, staging: Staging, last: Sequence[Outcome] | None, done: Done
    ) -> None:
        try:
            if last is None:
                batch = next(staging)
            elif failed := [outcome for outcome in last if outcome.status]:
                batch = staging.throw(JitcuError(failed[0].output or "a step failed"))
            else:
                batch = staging.send([outcome.output for outcome in last])
        except StopIteration as end:
            return done(Outcome(step, 0, end.value))
        except Exception as error:
            return self._give_up(step, str(error) or repr(error), done)

        outcomes: dict[int, Outcome] = {}

        def collect(index: int) -> Done:
            def ended(outcome: Outcome) -> None:
                outcomes[index] = outcome
                if len(outcomes) == len(batch):
                    self._resume(step, staging, [outcomes[i] for i in sorted(outcomes)], done)

            return ended

        if not batch:
            self._resume(step, staging, [], done)
        for index, part in enumerate(batch):
            self.add(part, collect(index))

    def _give_up(self, step: Step, reason: str, done: Done) -> None:
        def ended(outcome: Outcome) -> None:
            outcome.staging_failure = reason
            done(outcome)

        if step.command:
            self.waiting.append((step, ended))
        else:
            done(Outcome(step, 1, reason))
