"""Plan, act, verify and replan. Each phase calls the core's loop, and all share one budget of turns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from extensions.common.verdicts import read_verdict, under_schema
from extensions.planner_agent.state import State, save_state, saved_state, since_state
from extensions.planner_agent.templates import render
from extensions.planner_agent.trace import trace_for_verifier
from main import run_agent
from runtime import events
from runtime.agent import Agent
from runtime.history import text_in
from runtime.outcome import AgentError, Outcome, UsageError
from runtime.runs.run import Run

# A small model believes the answer, unless it sees the calls again and first says what the task needs.
VERDICT = {"needed": {"type": "string"}, "reason": {"type": "string"}, "verified": {"type": "boolean"}}
RECENT_TRACE = 2000  # characters
ASK_FOR_VERDICT = """\
The trace ends with these calls:
{trace}

The task was: {task}

Give your verdict as one JSON object.
"needed": what a call and its result would have to show, to prove that the task was done.
"reason": whether a call above shows exactly that, in one sentence.
"verified": true if it does and the claimed answer agrees with it, and otherwise false."""


@dataclass
class Phases:
    run: Run
    actor: Agent  # the planner and the verifier are copies of this agent, with no tools
    templates: Mapping[str, str]
    tool_instructions: Mapping[str, str]  # for each of the four prompts
    planning: bool = True
    verifying: bool = True
    news: str = ""  # for the acting model of a resumed run, such as that its changes were undone

    def work(self) -> Outcome:
        steps = {"plan": self.plan, "act": self.act, "verify": self.verify, "replan": self.plan}
        state = self.begin()
        try:
            while state.phase != "done":
                state = steps[state.phase](state)
                save_state(self.run, state)
        except AgentError as error:
            return unverified(error.outcome, state) if self.verifying else error.outcome
        return Outcome("answered", state.answer)

    def plan(self, state: State) -> State:
        if not self.planning:
            return replace(state, phase="act")
        node, number = "replan" if state.phase == "replan" else "planner", state.plan_iteration + 1
        plan = self.ask_model(f"planner-{number}", node, state, "Write the plan.")
        self.run.notify(f"{'Replan, plan' if node == 'replan' else 'Plan'} {number}:\n{plan.strip()}")
        return replace(state, phase="act", plan=plan, plan_iteration=number)

    def act(self, state: State) -> State:
        answer = self.ask_model(events.MAIN, "agent", state, state.message)
        try:
            if failure := self.run.failed_check():
                return replace(state, message=failure)
        except AgentError as error:  # the answer came in a call, where the check does not look for it
            raise AgentError(error.outcome.problem, status=error.outcome.status, answer=answer) from None
        return replace(state, phase="verify" if self.verifying else "done", message="", answer=answer)

    def verify(self, state: State) -> State:
        if not self.verifying:
            return replace(state, phase="done")
        state = replace(state, verdicts=state.verdicts + 1)
        question = ASK_FOR_VERDICT.format(
            trace=trace_for_verifier(self.run.events, RECENT_TRACE), task=state.task
        )
        reply = self.ask_model(f"verifier-{state.verdicts}", "verifier", state, question)
        if (verdict := read_verdict(reply, "verified", VERDICT)) is None:
            save_state(self.run, state)  # a new plan would have nothing to fix, so --resume only asks again
            raise AgentError(
                "The verdict is unknown: the verifier gave no true or false.", status="unverified"
            )
        reason = str(verdict.get("reason", ""))
        self.run.notify(f"Verification {'passed' if verdict['verified'] else 'failed'}. {reason}")
        if verdict["verified"]:
            return replace(state, phase="done", feedback=reason, is_verified=True)
        message = f"Your answer failed verification. {reason}\nContinue, and follow the current plan."
        state = replace(state, phase="replan", feedback=reason, message=message)
        if not self.planning:  # there is no planner to find another way, so the user decides what comes next
            save_state(self.run, state)
            raise AgentError("The verifier did not pass it.", status="unverified")
        return state

    def ask_model(self, conversation: str, node: str, state: State, prompt: str) -> str:
        """Run the loop once, and return its answer. After --resume, it continues where it stopped."""
        history = self.run.history(conversation)
        if self.has_begun(conversation):
            if history[-1].role == "model":
                return text_in(history[-1])
            prompt = ""
        values = prompt_values(state, trace_for_verifier(self.run.events), self.tool_instructions[node])
        agent = replace(self.actor, system_prompt=render(node, self.templates.get(node), values))
        if conversation == events.MAIN:
            prompt, self.news = f"{self.news}\n\n{prompt}".strip(), ""
        else:
            agent = replace(agent, tools=(), guards=(), emit=self.run.emitter(conversation))
        if node == "verifier":
            agent = replace(agent, model=under_schema(agent.model, VERDICT))
        outcome = run_agent(agent, history, prompt)
        if not outcome.answered:
            raise AgentError(outcome.problem, status=outcome.status, answer=outcome.answer)
        return outcome.answer

    def has_begun(self, conversation: str) -> bool:
        recent = since_state(self.run.events)
        return any(isinstance(e, events.Prompted) and e.conversation == conversation for e in recent)

    def begin(self) -> State:
        """Return the state to start from. In a resumed run, a prompt is added to the saved task."""
        state, prompt = saved_state(self.run.events), self.run.secrets.hide(self.run.setup.prompt)
        message = self.run.first_prompt()
        if state and not prompt:
            self.news = message
            return state
        if not prompt:
            raise UsageError("That run has no task to continue. Give a prompt.")
        if state is None:
            state = State(prompt, "plan", message=message)
        else:
            unsent = "" if self.has_begun(events.MAIN) else state.message
            task, message = f"{state.task}\n\nFollow-up: {prompt}", f"{unsent}\n\n{message}".strip()
            state = replace(state, task=task, message=message, answer="", is_verified=False)
            if state.phase in ("verify", "done"):
                state = replace(state, phase="act" if state.phase == "verify" else "plan")
        save_state(self.run, state)
        return state


def prompt_values(state: State, trace: str, tool_instructions: str) -> dict[str, str]:
    plan = state.plan or "There is no plan. Work straight from the task."
    return {
        "task": state.task,
        "plan": plan,
        "previous_plan": plan,
        "answer": state.answer,
        "verification_feedback": state.feedback,
        "trace_section": trace,
        "tool_instructions": tool_instructions,
    }


def unverified(outcome: Outcome, state: State) -> Outcome:
    status = "unverified" if outcome.status == "limit" and state.answer else outcome.status
    return Outcome(status, outcome.answer or state.answer, f"{outcome.problem} The task is not verified.")
