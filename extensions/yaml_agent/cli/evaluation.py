"""The `eval` command. It runs each case, checks what the case expects, and has a model score the answer."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import Field
from tqdm import tqdm

from extensions.common.guards import worked
from extensions.yaml_agent.agent.judging import NoVerdictError, scores
from extensions.yaml_agent.agent.providers import choose_judge
from extensions.yaml_agent.agent.service import Answer, Caller, Service
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.spec.documents import Document, FileMistakes, Section, Text, Texts, suggest
from extensions.yaml_agent.spec.variables import unfilled_variables
from extensions.yaml_agent.storage.memory import normalized
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.catalog import BUILT_IN
from runtime.agent import Agent
from runtime.cli.console import Console
from runtime.outcome import UsageError
from runtime.runs.files import append_line
from runtime.runs.store import new_run_id

DATASET = "eval_dataset.yaml"
RESULTS_VERSION = 1


class Expect(Section):
    tools_called: Texts = Field(default=[])
    tools_not_called: Texts = Field(default=[])
    contains: Texts = Field(default=[])
    not_contains: Texts = Field(default=[])


class Case(Section):
    input: Text
    notes: str = ""
    expect: Expect = Field(default_factory=Expect)


class Dataset(Section):
    version: Literal[1] = 1
    cases: list[Case] = Field(min_length=1)


def read_cases(path: Path, registry: Registry) -> tuple[list[Case], tuple[str, ...]]:
    """Return the cases, and the notices about them."""
    document = Document.read(path)
    cases, known = document.parse(Dataset).cases, [*BUILT_IN, *registry.tools()]
    misspelt = [  # a tool with a misspelt name is never called, so this expectation would always pass
        document.mistake(
            ("cases", i, "expect", "tools_not_called"), f'no tool is named "{name}". {suggest(name, known)}'
        )
        for i, case in enumerate(cases)
        for name in case.expect.tools_not_called
        if name not in known
    ]
    if misspelt:
        raise FileMistakes(*misspelt)
    return cases, document.messages(unfilled_variables(document.data))


def failures_of(expect: Expect, answer: Answer) -> Iterator[str]:
    if not answer.answered:
        yield f"No answer. {answer.metadata['problem']}"
        return
    calls = [pair for work in answer.work.with_delegated() for pair in work.calls]
    tried = {call.name for call, _ in calls}
    ran = {call.name for call, result in calls if worked(result)}
    output = normalized(answer.output)
    yield from (f"{name} was not called" for name in expect.tools_called if name not in tried)
    yield from (f"Each call of {name} failed" for name in expect.tools_called if name in tried - ran)
    yield from (f"{name} was called" for name in expect.tools_not_called if name in tried)
    yield from (
        f'"{text}" is not in the answer' for text in expect.contains if normalized(text) not in output
    )
    yield from (f'"{text}" is in the answer' for text in expect.not_contains if normalized(text) in output)
    for work in answer.work.with_delegated():
        yield from (f"It breaks a guardrail: {rule}" for rule in work.broken_rules())
        if work.outcome.answered and work.unchecked:
            yield f"The guardrails of {work.definition.name} were not checked"


class Evaluation:
    def __init__(self, service: Service, console: Console, min_score: float | None = None) -> None:
        self.service, self.console, self.min_score = service, console, min_score
        settings, self.criteria = service.shared.settings, service.agent.spec.eval.criteria
        if min_score is not None and not self.criteria:
            raise UsageError("--min-score needs something to score. Add eval.criteria to the agent's file.")
        self.judge_choice = choose_judge(service.agent.spec, settings)
        self.judge = Agent(self.judge_choice.connect(settings), "") if self.criteria else None

    def run(self, cases: Sequence[Case]) -> bool:
        """We save each result before the next case starts, so Ctrl-C loses none of them."""
        path = self.service.agent.folder / "eval_runs" / f"{new_run_id()}.jsonl"
        path.parent.mkdir(exist_ok=True)
        self.console.err(f"Results: {path}")
        results = []
        with tqdm(total=len(cases), unit="case", leave=False, disable=None) as bar:
            for number, case in enumerate(cases, 1):
                results.append(self.try_case(number, case))
                append_line(path, self.service.shared.clean(json.dumps(results[-1], ensure_ascii=False)))
                with tqdm.external_write_mode(sys.stderr):
                    self.show(results[-1], len(cases))
                bar.update()
        self.summarise(results)
        return all(result["passed"] for result in results)

    def try_case(self, number: int, case: Case) -> Json:
        # There is no conversation, so cases stay independent. Their notes stay apart from the user's own.
        answer = self.service.ask(case.input, Caller(person="eval", is_owner=True))
        failures, judged = list(failures_of(case.expect, answer)), self.score(case, answer)
        if judged and self.min_score is not None:
            if judged["average"] is None:
                failures.append("There is no score to compare with --min-score")
            elif judged["average"] < self.min_score:
                failures.append(f"The model-judged score is below {self.min_score:g}")
        return {
            "version": RESULTS_VERSION,
            "case": number,
            "input": case.input,
            "notes": case.notes,
            "passed": not failures,
            "failures": failures,
            "model_judged": judged,
            **answer.as_json(),
        }

    def score(self, case: Case, answer: Answer) -> Json | None:
        if self.judge is None or not answer.answered:
            return None
        judged = {"judge_model": self.judge_choice.model, "scores": None, "average": None, "problem": ""}
        notes = f"{self.service.agent.spec.eval.notes}\n{case.notes}".strip()
        try:
            given = scores(self.judge, answer.work.for_review(notes_from_the_tester=notes), self.criteria)
        except NoVerdictError as error:
            return {**judged, "problem": str(error)}
        return {**judged, "scores": given, "average": round(fmean(given.values()), 1)}

    def show(self, result: Json, total: int) -> None:
        verdict, colour = ("passed", "green") if result["passed"] else ("FAILED", "red")
        self.console.out(
            f"[{result['case']}/{total}] {verdict}: {' '.join(result['input'].split())[:70]}", colour
        )
        lines = [*result["failures"], *result["metadata"]["notices"]]
        if judged := result["model_judged"]:
            problem = judged["problem"]
            lines.append(f"Unscored. {problem}" if problem else f"Model-judged: {judged['average']}")
        for line in lines:
            self.console.out(f"    {line}")

    def summarise(self, results: Sequence[Json]) -> None:
        passed = sum(result["passed"] for result in results)
        models = Counter(result["metadata"]["model"] for result in results if result["output"])
        self.console.out(f"\n{passed} of {len(results)} cases passed.", "bold")
        for model, count in models.items():
            self.console.out(f"The model {model} answered {count} of the {len(results)}.")
        if not self.criteria:
            return
        scored = [given for result in results if (given := (result["model_judged"] or {}).get("scores"))]
        self.console.out(f"The judge scored {len(scored)} of {len(results)} cases.")
        if scored:
            self.console.out(f"Scores are the opinion of the model {self.judge_choice.model}.")
            means = {criterion: fmean(given[criterion] for given in scored) for criterion in self.criteria}
            for criterion, mean in means.items():
                self.console.out(f"  {mean:5.1f}  {criterion}")
            self.console.out(f"  {fmean(means.values()):5.1f}  average", "bold")
