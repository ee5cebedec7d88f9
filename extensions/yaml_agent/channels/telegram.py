"""The Telegram channel. Each permitted chat has its own thread, so its answers stay in order."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from threading import Event, Thread

from extensions.yaml_agent.agent.prompts import in_tags
from extensions.yaml_agent.agent.service import Caller, Service
from extensions.yaml_agent.spec.agent_file import Json
from extensions.yaml_agent.tools.telegram_api import (
    POLL_SECONDS,
    BotApi,
    ConflictError,
    OutageError,
    TelegramError,
)
from runtime.outcome import AgentError, UsageError

MAX_WAITING = 20  # messages in one chat
TYPING_SECONDS = 4  # Telegram shows "typing" for five seconds
SHORTEST_POLL, OUTAGE_PAUSE = 0.2, 5  # seconds
MAX_CONFLICTS = 15  # in a row. With the pauses between them, they outlast a poll that Telegram still holds
STOPPED = "I was stopped before I could answer this, and may have done a part of it. Please ask again."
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


def _address_of(message: Json, always_as_reply: bool = False) -> Json:
    """Return the arguments that send an answer. In a group, a reply shows whose question it answers."""
    address = {"chat_id": message["chat"]["id"], **_topic_of(message)}
    if "message_id" in message and (always_as_reply or message["chat"].get("type", "private") != "private"):
        address["reply_parameters"] = {
            "message_id": message["message_id"],
            "allow_sending_without_reply": True,
        }
    return address


def _original_of(message: Json) -> Json:
    """The message that this one replies to. In a forum, the start of the topic stands in for none."""
    original = message.get("reply_to_message", {})
    return {} if "forum_topic_created" in original else original


class Bot:
    def __init__(
        self, service: Service, api: BotApi, chats: Collection[int], log: Callable[[str], None]
    ) -> None:
        self.service, self.api, self.log = service, api, log
        self.waiting: dict[int, Queue[tuple[Json, str]]] = {chat: Queue(MAX_WAITING) for chat in chats}
        self.stop = Event()  # ends the polling, and cancels every run
        self.memory = service.shared.memory
        self.id, self.username = 0, ""

    def run(self) -> None:
        me = self.api.call("getMe", self.stop, tries=1)
        self.id, self.username = me.get("id", 0), str(me.get("username"))
        self._tell_the_unanswered()  # the last process may have been killed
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
            (farewell := Thread(target=self._tell_the_unanswered, daemon=True)).start()
            farewell.join(2)  # whoever is left is told at the next start

    def _tell_the_unanswered(self) -> None:
        """We do not answer their messages now, because a tool that has run already would run twice."""
        for address in self.memory.unanswered(self.id):
            if self._send(json.loads(address), STOPPED):
                self.memory.remove_unanswered(self.id, address)

    def _messages(self) -> Iterator[Json]:
        offset = conflicts = 0
        polling = {"timeout": POLL_SECONDS, "allowed_updates": ["message"]}
        while not self.stop.is_set():
            began = time.monotonic()
            try:
                updates = self.api.call("getUpdates", self.stop, 1, offset=offset, **polling)
                conflicts = 0
            except OutageError as error:
                if (conflicts := conflicts + isinstance(error, ConflictError)) == MAX_CONFLICTS:
                    raise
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
        if self.waiting[chat].full():
            busy = f"I am busy with {MAX_WAITING} earlier messages. Send this one again later."
            self._send(_address_of(message), busy)
            return
        # After our next poll Telegram forgets this message, so we save where it came from.
        address = json.dumps(_address_of(message, always_as_reply=True))
        self.memory.add_unanswered(self.id, address)
        self.waiting[chat].put((message, address))

    def _is_for_us(self, message: Json) -> bool:
        """A bot that is a group's admin receives every message, and most of them are for other people."""
        if message["chat"].get("type", "private") == "private":
            return True
        text = message.get("text", "")
        if command := COMMAND.fullmatch(text):
            if command["bot"]:
                return command["bot"].lower() == self.username.lower()
            return command["name"].lower() in COMMANDS
        return bool(self._mention.search(text)) or _original_of(message).get("from", {}).get("id") == self.id

    @property
    def _mention(self) -> re.Pattern[str]:
        return re.compile(rf"(?<!\w)@{re.escape(self.username)}\b[,:]?", re.IGNORECASE)

    def _answer_chat(self, chat: int) -> None:
        while not self.stop.is_set():
            try:
                message, address = self.waiting[chat].get(timeout=0.1)
            except Empty:
                continue
            try:
                reply = self._reply_to(message)
            except AgentError as error:
                reply = str(error)
            except Exception as error:  # a bug of ours must not end this chat's thread
                self.log(f"A message in chat {chat} failed: {error!r}")
                reply = "Something went wrong on the bot's side."
            if not self.stop.is_set() and self._send(_address_of(message), reply):
                with suppress(AgentError):  # the memory is damaged, which the next message will report
                    self.memory.remove_unanswered(self.id, address)

    def _reply_to(self, message: Json) -> str:
        chat, text = message["chat"], message.get("text", "").strip()
        if not text:
            return "I read only text messages."
        # Each member of a group has their own notes, and a separate conversation in each forum topic.
        sender = (message.get("sender_chat") or message.get("from", {})).get("id")  # it may be a channel
        person = f"telegram:{self.id}:{chat['id']}:{sender}"
        conversation, agent = ":".join([person, *map(str, _topic_of(message).values())]), self.service.agent
        command = COMMAND.fullmatch(text)
        name = command["name"].lower() if command else ""
        if name == "reset":
            self.service.forget(conversation)
            return "I have forgotten our conversation."
        if command and name == "ask":
            text = command["rest"] or ""
        original = _original_of(message)
        replied_to, quoted = original.get("text") or original.get("caption", ""), message.get("quote", {})
        context = in_tags(in_reply_to=replied_to, quoted_part=quoted.get("text", ""))
        text = context + self._mention.sub("", text).strip()
        if name in ("start", "help") or not text:
            return f"{agent.name}. {agent.spec.description}\n{HELP.format(username=self.username)}"
        with self._typing(message):
            is_anonymous = "sender_chat" in message and sender == chat["id"]  # any of the group's admins
            answer = self.service.ask(text, Caller(conversation, None if is_anonymous else person), self.stop)
        if not answer.answered:
            self.log(f"No answer for chat {chat['id']}. {answer.metadata['problem']}")
            return f"I could not answer. {answer.metadata['problem']}"
        return "\n\n".join([answer.output, *(f"⚠ {notice}" for notice in answer.metadata["notices"])])

    def _send(self, address: Json, text: str) -> bool:
        """Return False if it is worth trying again later."""
        try:
            self.api.send(text, self.stop, **address)
        except TelegramError as error:
            self.log(f"A reply to chat {address['chat_id']} was not sent. {error}")
            return not isinstance(error, OutageError)
        return True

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
