"""The A2A SDK's own client, for synchronous tests."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, get_message_text, new_data_part, new_message, new_text_part


@dataclass
class Caller:
    url: str
    key: str = "acme-key"
    timeout: object = 120

    @asynccontextmanager
    async def client(self, **config):
        async with httpx.AsyncClient(
            headers={"X-Api-Key": self.key}, timeout=self.timeout, trust_env=False
        ) as http:
            yield await create_client(self.url, client_config=ClientConfig(httpx_client=http, **config))

    def send(self, data=None, text=None, metadata=None, task_id=None, **config):
        """Every event of the reply."""
        parts = ([] if text is None else [new_text_part(text)]) + (
            [] if data is None else [new_data_part(data)]
        )
        message = new_message(parts, task_id=task_id, role=types.Role.ROLE_USER)
        message.metadata.update(metadata or {})

        async def send():
            async with self.client(**config) as client:
                return [
                    event async for event in client.send_message(types.SendMessageRequest(message=message))
                ]

        return asyncio.run(send())

    def finish(self, *parts, **named):
        return self.send(*parts, **named, streaming=False)[-1].task

    def start(self, *parts, **named):
        return self.send(*parts, **named, streaming=False, polling=True)[-1].task.id

    def _call(self, method, request):
        async def call():
            async with self.client() as client:
                return await getattr(client, method)(request)

        return asyncio.run(call())

    def get(self, task_id):
        return self._call("get_task", types.GetTaskRequest(id=task_id))

    def cancel(self, task_id):
        return self._call("cancel_task", types.CancelTaskRequest(id=task_id))

    def ended(self, task_id):
        task = self.get(task_id)
        return state(task) not in ("submitted", "working") and task


def state(task):
    return types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def result(task):
    return get_data_parts(task.artifacts[0].parts)[0]


def news(events):
    updates = [event.status_update for event in events if event.HasField("status_update")]
    return [get_message_text(update.status.message) for update in updates]
