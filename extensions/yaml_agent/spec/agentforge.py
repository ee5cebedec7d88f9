"""Translates the keys that only AgentForge's files use into our own, so that later code sees one form."""

from operator import attrgetter
from typing import Any

from extensions.yaml_agent.spec.agent_file import AgentSpec
from extensions.yaml_agent.spec.documents import Findings, S

SAME_KEYS = {
    "agent.id": "name",
    "agent.purpose": "description",
    "model_policy.default_model": "deployment.model",
    "model_policy.fallback_model": "deployment.fallback_model",
}


def repeated_keys(spec: AgentSpec) -> Findings:
    """Find values that the file gives twice: once under AgentForge's key, and once under ours."""
    for their_key, our_key in SAME_KEYS.items():
        theirs, ours = attrgetter(their_key, our_key)(spec)
        if theirs and ours and theirs != ours:
            yield tuple(their_key.split(".")), f"{their_key} and {our_key} mean the same thing. Remove one."


def keys_without_effect(spec: AgentSpec) -> Findings:
    if "channel" in spec.model_fields_set:
        yield ("channel",), "channel has no effect. The command chooses it: run, serve, mcp or telegram."
    if spec.eval.user_score_enabled:
        yield ("eval", "user_score_enabled"), "user_score_enabled has no effect. No user is asked to score."


def translate(spec: AgentSpec) -> AgentSpec:
    agent, policy = spec.agent, spec.model_policy
    role = [agent.name and f"You are {agent.name}.", agent.purpose and f"Your purpose: {agent.purpose}"]
    role += [spec.persona.role] if "role" in spec.persona.model_fields_set else []
    persona = spec.persona.model_copy(update={"role": "\n".join(filter(None, role)) or spec.persona.role})
    deployment = _with_defaults(
        spec.deployment, model=policy.default_model, fallback_model=policy.fallback_model
    )

    memory, workflow = spec.memory, spec.workflow
    if spec.spec_version:  # AgentForge has other defaults than we do
        memory = _with_defaults(memory, enabled=False, max_turns=0)
        workflow = _with_defaults(workflow, max_tool_cycles=3)
    if memory.type.lower() == "none" or workflow.multi_turn is False:
        memory = memory.model_copy(update={"enabled": False})

    sections = {"persona": persona, "deployment": deployment, "memory": memory, "workflow": workflow}
    return _with_defaults(spec.model_copy(update=sections), name=agent.id, description=agent.purpose)


def _with_defaults(section: S, **defaults: Any) -> S:
    """Return a copy in which each key that the file leaves out has the given value."""
    missing = {key: value for key, value in defaults.items() if key not in section.model_fields_set}
    return section.model_copy(update=missing)
