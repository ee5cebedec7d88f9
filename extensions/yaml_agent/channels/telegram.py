"""The Telegram channel. Each permitted chat has its own thread, so its answers stay in order."""

import re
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
TYPING_SECONDS = 4  # Telegram shows "typing" for five seconds
SHORTEST_POLL, OUTAGE_PAUSE = 0.2, 5  # seconds
COMMANDS = ("start", "help", "reset", "ask")
COMMAND = re.compile(r"/(?P<name>\w+)(@(?P<bot>\w+))?(\s+(?P<rest>.*))?", re.DOTALL)
HELP = (
    "In a private chat, just send your question. In a group, use /ask@{username} QUESTION or reply to me. "
    "/reset makes me forget our conversation."
)


def require_chats(chats: Collection[int]) -> None:
    if not chats:
        raise UsageError(
            "Anyone can write to a bot, so name its chats: pass --allow-chat ID, or set access.chats.\n"
            "To learn a chat's id, start with --allow-chat 0 and write to the bot: the id is shown here."
        )


def _topic_of(message: Json) -> Json:
    """Return the argument that sends something to this message's forum topic, if it is in one."""
    return {"message_thread_id": message["message_thread_id"]} if message.get("is_topic_message") else {}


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
        self.log(f"Listening as @{self.username} to the chats {', '.join(map(str, self.waiting))}")
        threads = [Thread(target=self._answer_chat, args=(chat,), daemon=True) for chat in self.waiting]
        for thread in threads:
            thread.start()
        try:
            for message in self._messages():
                self._accept(message)
        finally:
            self.stop.set()
            deadline = time.monotonic() + 1  # enough to end a sandboxed command; we do not wait for a model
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
            if not updates:  # if the server answers at once, we must not ask it in a tight loop
                self.stop.wait(began + SHORTEST_POLL - time.monotonic())

    def _accept(self, message: Json) -> None:
        chat = message["chat"]["id"]
        if chat not in self.waiting:
            self.log(f"Ignored a message from chat {chat}. To allow it, add --allow-chat={chat}")
            return
        if not self._is_for_us(message):
            return
        try:
            self.waiting[chat].put_nowait(message)
        except Full:
            self._send(message, f"I am busy with {MAX_WAITING} earlier messages. Send this one again later.")

    def _is_for_us(self, message: Json) -> bool:
        """A bot that is a group's admin receives every message, and most of them are for other people."""
        if message["chat"].get("type", "private") == "private":
            return True
        text = message.get("text", "")
        if command := COMMAND.fullmatch(text):
            if command["bot"]:
                return command["bot"].lower() == self.username.lower()
            return command["name"].lower() in COMMANDS
        # In a forum, Telegram marks each message as a reply to the message that created its topic.
        original = message.get("reply_to_message", {})
        is_ours = original and original.get("from", {}).get("id") == self.me.get("id")
        return bool(self._mention.search(text) or (is_ours and "forum_topic_created" not in original))

    @property
    def username(self) -> str:
        return str(self.me.get("username"))

    @property
    def _mention(self) -> re.Pattern[str]:
        return re.compile(rf"(?<!\w)@{re.escape(self.username)}\b[,:]?", re.IGNORECASE)

    def _answer_chat(self, chat: int) -> None:
        while not self.stop.is_set():
            try:
                message = self.waiting[chat].get(timeout=0.1)
            except Empty:
                continue
            try:
                reply = self._reply_to(message)
            except AgentError as error:
                reply = str(error)
            except Exception as error:  # a bug of ours must not end this chat's thread
                self.log(f"A message in chat {chat} failed: {error!r}")
                reply = "Something went wrong on the bot's side."
            if not self.stop.is_set():
                self._send(message, reply)

    def _reply_to(self, message: Json) -> str:
        chat, text = message["chat"], message.get("text", "").strip()
        if not text:
            return "I read only text messages."
        conversation, agent = self._conversation_of(message), self.service.agent
        command = COMMAND.fullmatch(text)
        name = command["name"].lower() if command else ""
        if name == "reset":
            self.service.forget(conversation)
            return "I have forgotten our conversation."
        if command and name == "ask":
            text = command["rest"] or ""
        text = self._mention.sub("", text).strip()
        if name in ("start", "help") or not text:
            return f"{agent.name}. {agent.spec.description}\n{HELP.format(username=self.username)}"
        with self._typing(message):
            answer = self.service.ask(text, conversation, self.stop)
        if not answer.answered:
            self.log(f"No answer for chat {chat['id']}. {answer.metadata['problem']}")
            return f"I could not answer. {answer.metadata['problem']}"
        return "\n\n".join([answer.output, *(f"⚠ {notice}" for notice in answer.metadata["notices"])])

    def _conversation_of(self, message: Json) -> str:
        """Each member of a group has their own conversation, and a separate one in each forum topic."""
        parts = ["telegram", self.me.get("id"), message["chat"]["id"], message.get("from", {}).get("id")]
        return ":".join(map(str, [*parts, *_topic_of(message).values()]))

    def _send(self, message: Json, text: str) -> None:
        chat, options = message["chat"]["id"], _topic_of(message)
        if message["chat"].get("type", "private") != "private" and "message_id" in message:
            # In a group, a reply shows whose question we are answering.
            options["reply_parameters"] = {
                "message_id": message["message_id"],
                "allow_sending_without_reply": True,
            }
        try:
            self.api.send(chat, text, self.stop, **options)
        except TelegramError as error:
            self.log(f"A reply to chat {chat} was not sent. {error}")

    @contextmanager
    def _typing(self, message: Json) -> Iterator[None]:
        done, where = Event(), {"chat_id": message["chat"]["id"], **_topic_of(message)}

        def keep_typing() -> None:
            while True:
                with suppress(TelegramError):  # the answer does not depend on it
                    self.api.call("sendChatAction", done, tries=1, action="typing", **where)
                if done.wait(TYPING_SECONDS):
                    return

        thread = Thread(target=keep_typing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join(TYPING_SECONDS)  # otherwise "typing" could still appear after the answer
