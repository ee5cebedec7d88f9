"""Two guards that the planner and the YAML agents add to the core's."""

from collections.abc import Collection
from dataclasses import dataclass, field

from functions.actions import Action, Refusal
from runtime.settings import MASK
from runtime.slips import MASK_PROBLEM
from runtime.tools import Result
from runtime.turn import Call, Guard


def worked(result: Result) -> bool:
    return not (result.refused or result.failed)


@dataclass
class CallLog(Guard):
    """It refuses nothing, and records each call with its result."""

    calls: list[tuple[Call, Result]] = field(default_factory=list)

    def after(self, call: Call, result: Result) -> Result:
        self.calls.append((call, result))
        return result


@dataclass
class MaskGuard(Guard):
    """A mask must never be stored over the real key. The core sees to that for a tool that announces."""

    messengers: Collection[str] = ()  # these tools only pass text on to a person or to a model

    def before(self, call: Call, action: Action | None) -> None:
        if action is None and call.may_change and call.name not in self.messengers and MASK in str(call.args):
            raise Refusal(MASK_PROBLEM)
