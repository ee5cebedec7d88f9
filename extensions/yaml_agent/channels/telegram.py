"""A Telegram bot, by long polling. Each permitted chat has a thread, so its answers keep their order."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Full, Queue
from threading import Event, Thread

from extensions.yaml_agent.agent.service import Service
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.tools.telegram_api import POLL_SECONDS, BotApi, OutageError, TelegramError
from runtime.outcome import AgentError, UsageError

MAX_WAITING = 20  # messages in one chat
TYPING_SECONDS = 4  # the sign lasts five
SHORTEST_POLL, OUTAGE_PAUSE = 0.2, 5  # seconds


def require_chats(chats: Collection[int]) -> None:
    if not chats:
        raise UsageError(
            "Anyone can write to a bot, so name its chats: pass --allow-chat ID, or set access.chats.\n"
            "To learn a chat's id, start with --allow-chat 0 and write to the bot: the id is shown here."
        )


class Bot:
    def __init__(
        self, service: Service, api: BotApi, chats: Collection[int], log: Callable[[str], None]
    ) -> None:
        self.service, self.api, self.log = service, api, log
        self.waiting: dict[int, Queue[Json]] = {chat: Queue(MAX_WAITING) for chat in chats}
        self.stop = Event()  # ends the polling, and cancels every run
        self.me: Json = {}

    def run(self) -> None:
        self.me = self.api.call("getMe", self.stop, tries=1)
        self.log(f"Listening as @{self.me.get('username')} to the chats {', '.join(map(str, self.waiting))}")
        threads = [Thread(target=self._attend, args=(chat,), daemon=True) for chat in self.waiting]
        for thread in threads:
            thread.start()
        try:
            for message in self._messages():
                self._accept(message)
        finally:
            self.stop.set()
            deadline = time.monotonic() + 1  # time to end a sandboxed command, not to wait for a model
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))

    def _messages(self) -> Iterator[Json]:
        offset = 0
        while not self.stop.is_set():
            began = time.monotonic()
            try:
                updates = self.api.call(
                    "getUpdates",
                    self.stop,
                    tries=1,
                    offset=offset,
                    timeout=POLL_SECONDS,
                    allowed_updates=["message"],
                )
            except OutageError as error:
                if not self.stop.is_set():
                    self.log(f"{error} Trying again in {OUTAGE_PAUSE} s.")
                self.stop.wait(OUTAGE_PAUSE)
                continue
            for update in updates:
                offset = update["update_id"] + 1  # tells Telegram not to send it again
                if "message" in update:
                    yield update["message"]
            if not updates:  # a server that does not hold the request must not make us spin
                self.stop.wait(began + SHORTEST_POLL - time.monotonic())

    def _accept(self, message: Json) -> None:
        chat = message["chat"]["id"]
        if chat not in self.waiting:
            self.log(f"Ignored a message from chat {chat}. To let it in, add --allow-chat={chat}")
            return
        try:
            self.waiting[chat].put_nowait(message)
        except Full:
            self._send(message, f"I am busy with {MAX_WAITING} earlier messages. Send this one again later.")

    def _attend(self, chat: int) -> None:
        while not self.stop.is_set():
            try:
                message = self.waiting[chat].get(timeout=0.1)
            except Empty:
                continue
            try:
                reply = self._reply_to(message)
            except AgentError as error:
                reply = str(error)
            except Exception as error:  # a fault of ours must not leave the chat unanswered for good
                self.log(f"A message in chat {chat} failed: {error!r}")
                reply = "Something went wrong on the bot's side."
            if not self.stop.is_set():
                self._send(message, reply)

    def _reply_to(self, message: Json) -> str:
        chat, text = message["chat"], message.get("text", "").strip()
        if not text:  # in a group, that is mostly news of who joined
            return "I read only text messages." if chat.get("type", "private") == "private" else ""
        # The members of a group each have their own conversation.
        conversation = f"telegram:{self.me.get('id')}:{chat['id']}:{message.get('from', {}).get('id')}"
        command, agent = text.removesuffix(f"@{self.me.get('username')}"), self.service.agent
        if command in ("/start", "/help"):
            return f"{agent.name}. {agent.spec.description}\nSend a question, or /reset to start afresh."
        if command == "/reset":
            self.service.forget(conversation)
            return "I have forgotten our conversation."
        with self._typing(chat["id"]):
            answer = self.service.ask(text, conversation, self.stop)
        if not answer.answered:
            self.log(f"No answer for chat {chat['id']}. {answer.metadata['problem']}")
            return f"I could not answer. {answer.metadata['problem']}"
        return "\n\n".join([answer.output, *(f"⚠ {notice}" for notice in answer.metadata["notices"])])

    def _send(self, message: Json, text: str) -> None:
        chat = message["chat"]["id"]
        topic = {"message_thread_id": message["message_thread_id"]} if message.get("is_topic_message") else {}
        try:
            self.api.send(chat, text, self.stop, **topic)
        except TelegramError as error:
            self.log(f"A reply to chat {chat} was not sent. {error}")

    @contextmanager
    def _typing(self, chat: int) -> Iterator[None]:
        done = Event()

        def keep_typing() -> None:
            while True:
                with suppress(TelegramError):  # it is only a courtesy
                    self.api.call("sendChatAction", done, tries=1, chat_id=chat, action="typing")
                if done.wait(TYPING_SECONDS):
                    return

        typist = Thread(target=keep_typing, daemon=True)
        typist.start()
        try:
            yield
        finally:
            done.set()
            typist.join(TYPING_SECONDS)  # a sign that came after the answer would linger
