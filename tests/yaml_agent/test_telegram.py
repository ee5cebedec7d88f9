"""The Telegram channel. We use the telegram-test-api emulator, and a stub for what it cannot do."""

import logging
import os
import socket
import subprocess
import time
from contextlib import closing
from signal import SIGKILL, SIGTERM
from threading import Event, Thread

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from yaml_agent.yaml_support import BOT_TOKEN, echo, verdict

from extensions.yaml_agent.channels.telegram import STOPPED, Bot
from extensions.yaml_agent.tools.telegram_api import BotApi, split
from runtime.models.script import call, http_error, say
from runtime.settings import Settings
from sandbox.own_files import state_folder

from helpers import wait_until

pytestmark = pytest.mark.slow

CONFLICT = (409, {"description": "another bot"})
START = """
const Emulator = require(process.argv[1]);
new Emulator({host: "127.0.0.1", port: +process.argv[2], storeTimeout: 600})
  .start().then(() => console.log("up"));
"""


@pytest.fixture
def emulator():
    if not (package := os.environ.get("TELEGRAM_EMULATOR")):
        pytest.skip("the Telegram emulator is not installed: see .ci/setup/yaml.sh")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(["node", "-e", START, package, str(port)], stdout=subprocess.PIPE) as node:
        try:
            assert node.stdout.readline() == b"up\n"
            with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                yield client
        finally:
            node.kill()


def message(text, chat=7, sender=1, **more):
    return {
        "chat": {"id": chat, "type": "private" if chat > 0 else "group"},
        "from": {"id": sender},
        "text": text,
        **more,
    }


def test_the_command_against_the_emulator(project, clone, emulator):
    def send(text, chat=7):
        emulator.post("/sendMessage", json={"botToken": BOT_TOKEN, **message(text, chat)})

    def replies(chat):
        found = emulator.post("/getUpdates", json={"token": BOT_TOKEN, "chatId": chat}).json()["result"]
        return [update["message"]["text"] for update in found]

    long = "A line of the answer.\n" * 250
    project.script(echo, verdict(), echo, verdict(), *[say(long), verdict(1)] * 3)
    project.set(TELEGRAM_API_URL=emulator.base_url)
    folder, got = project.agent("guardrails: {must_not: ramble}"), []
    with project.process(
        clone, "telegram", "--agent-dir", folder, "--token", BOT_TOKEN, "--allow-chat", 7
    ) as bot:
        send("let me in", chat=9)
        for text in ("one", "two", "three"):
            send(text)
        wait_until(lambda: got.extend(replies(7)) or len(got) == 4, 90)
        bot.terminate()
        out, err = bot.communicate(timeout=30)
    assert got[:2] == ["one", "one|two"]
    assert "".join(got[2:]) == f"{long}\n\n⚠ Guardrails: this answer breaks these rules: must not ramble."
    assert replies(9) == [] and "--allow-chat=9" in err
    assert bot.returncode == 0 and "Traceback" not in err
    assert BOT_TOKEN not in out + err + "".join(path.read_text() for path in state_folder().rglob("*.jsonl"))


class Stub:
    """Unlike the emulator, it sends an update again until the offset has passed it."""

    def __init__(self, project, *messages, faults=None):
        self.updates = [{"update_id": 100 + n, "message": one} for n, one in enumerate(messages)]
        self.faults, self.sent, self.log, self.times = faults or {}, [], [], []
        self.project, self.server = project, project.web(self.respond)
        project.set(TELEGRAM_API_URL=self.server.url, TELEGRAM_BOT_TOKEN=BOT_TOKEN)

    def respond(self, request):
        method, result = request.path.rpartition("/")[2], {"id": 5, "username": "bot"}
        self.times += [time.monotonic()] * (method == "sendMessage")
        if self.faults.get(method):
            return self.faults[method].pop(0)
        if method == "getUpdates":
            result = [update for update in self.updates if update["update_id"] >= request.json["offset"]]
        self.sent += [request.json] * (method == "sendMessage")
        return 200, {"ok": True, "result": result}

    def replies(self, count, spec="description: A test agent"):
        with closing(BotApi(Settings.load())) as api:
            bot = Bot(self.project.service(self.project.agent(spec)), api, [7, 8, -9], self.log.append)
            thread = Thread(target=bot.run, daemon=True)
            thread.start()
            try:
                wait_until(lambda: len(self.sent) >= count)
            finally:
                bot.stop.set()
                thread.join()
        return [sent["text"] for sent in self.sent]


def test_the_typing_sign_shows_while_the_model_works(project):
    stub = Stub(project, message("Hi"))
    typing = ("sendChatAction", {"chat_id": 7, "action": "typing"})
    project.script(lambda _: wait_until(lambda: typing in stub.server.seen) and say("<b>Hello</b>"))
    stub.replies(1)
    assert stub.sent == [{"chat_id": 7, "text": "<b>Hello</b>"}]


def test_group_members_have_their_own_conversations_and_can_reset_them(project):
    project.script(forever=echo)
    said = [
        ("/ask a", 1),
        ("/ask b", 2),
        ("", 1),
        ("/ask c", 1),
        ("/reset@bot", 1),
        ("/ask d", 1),
        ("/ask e", 2),
    ]
    replies = Stub(project, *(message(text, -9, sender) for text, sender in said)).replies(6)
    assert replies == ["a", "b", "a|c", "I have forgotten our conversation.", "d", "b|e"]


def test_in_a_group_it_answers_only_when_it_is_addressed(project):
    project.script(forever=echo)
    for_others = [
        message("lunch, anyone?", -9),
        message("/ask@otherbot x", -9),
        message("/roll", -9),
        message("ask @bottle or me@bot", -9),
        message("I agree", -9, reply_to_message={"from": {"id": 2}}),
        message("in the bot's topic", -9, reply_to_message={"from": {"id": 5}, "forum_topic_created": {}}),
    ]
    for_us = [
        message("/ask@Bot one\ntwo", -9, 1, message_id=70),
        message("@BOT, three", -9, 2),
        message("four", -9, 3, reply_to_message={"from": {"id": 5}}),
        message("/ask", -9, 4),
    ]
    stub = Stub(project, *for_others * 5, *for_us)  # more than the queue of one chat holds
    *answers, help_text = stub.replies(4)
    assert answers == ["one\ntwo", "three", "four"] and "/ask@bot QUESTION" in help_text
    assert stub.sent[0]["reply_parameters"]["message_id"] == 70


def test_each_forum_topic_gets_its_own_answers_and_conversation(project):
    project.script(forever=echo)
    asked = [("a", 11), ("b", 12), ("c", 11)]
    stub = Stub(
        project,
        *(
            message(f"/ask {text}", -9, is_topic_message=True, message_thread_id=topic)
            for text, topic in asked
        ),
    )
    assert stub.replies(3) == ["a", "b", "a|c"]
    assert [sent["message_thread_id"] for sent in stub.sent] == [11, 12, 11]
    assert {sent["message_thread_id"] for method, sent in stub.server.seen if method == "sendChatAction"} == {
        11,
        12,
    }


def test_the_model_sees_the_message_that_a_question_replies_to(project):
    project.script(forever=echo)
    alert = {"from": {"id": 5}, "text": "ENOSPC on db1"}
    photo = {"from": {"id": 2}, "caption": "Red light, green light"}
    asked = [message("Why?", -9, reply_to_message=alert), message("/ask", -9, 2, reply_to_message=photo)]
    first, second = Stub(project, *asked).replies(2)
    assert "ENOSPC on db1" in first and first.endswith("Why?") and "Red light" in second


def test_a_note_is_read_out_only_to_its_person_in_its_chat(project):
    def note_taker(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return say(last["content"])
        return call("save_memory", key="door", value="4711") if last["content"] == "keep" else find

    find, spec = call("search_memory", query="door"), "tools: [save_memory, search_memory]"
    project.script(forever=note_taker)
    asked = [message("/ask keep", -9), message("/ask door", -9, sender=2), message("/ask door", -9)]
    assert Stub(project, *asked).replies(3, spec)[1:] == ["No note matches.", "door: 4711"]
    assert Stub(project, message("door")).replies(1, spec) == ["No note matches."]
    # All who post as a channel have the same "from".
    asked = [message(text, -9, sender_chat={"id": id}) for text, id in [("/ask keep", 5), ("/ask door", 6)]]
    assert Stub(project, *asked).replies(2, spec)[1] == "No note matches."


@pytest.mark.parametrize("signal", [SIGTERM, SIGKILL])
def test_those_who_wait_when_the_bot_stops_are_told_once(project, clone, signal):
    stub, gone = Stub(project, message("one", message_id=1), message("two", message_id=2)), Event()
    model = project.script(lambda _: gone.wait(60) and say("Too late"), say("Hello"))
    with project.process(clone, "telegram", "--agent-dir", project.agent(), "--allow-chat", 7) as bot:
        wait_until(lambda: model.requests and any(args.get("offset") for _, args in stub.server.seen))
        bot.send_signal(signal)
        bot.wait(30)
    gone.set()
    assert len(stub.sent) == (2 if signal == SIGTERM else 0)
    stub.updates = [{"update_id": 102, "message": message("three")}]
    assert stub.replies(3) == [STOPPED, STOPPED, "Hello"]
    assert [sent["reply_parameters"]["message_id"] for sent in stub.sent[:2]] == [1, 2]


def test_a_slow_chat_does_not_hold_up_another(project):
    stub = Stub(project, message("slow", 7), message("quick", 8))

    def step(request):
        wait_until(lambda: request["messages"][-1]["content"] == "quick" or stub.sent)
        return echo(request)

    project.script(forever=step)
    assert stub.replies(2) == ["quick", "slow"]


def test_a_photo_a_greeting_and_a_failure_each_get_a_reply(project):
    project.script(http_error(400, "out of order"))
    photo, start, failure = Stub(project, message("", photo=[]), message("/start"), message("Hi")).replies(3)
    assert "only text" in photo and "A test agent" in start and "out of order" in failure


def test_a_429_and_an_outage_are_retried_and_the_token_is_in_no_log(project, caplog):
    caplog.set_level(logging.DEBUG)
    project.monkeypatch.setattr("extensions.yaml_agent.channels.telegram.OUTAGE_PAUSE", 0)
    project.script(say("Hello"))
    faults = {
        "sendMessage": [(429, {"ok": False, "parameters": {"retry_after": 2}})],
        "getUpdates": [
            CONFLICT,
            (502, b"<html>"),
            (500, {"ok": False, "description": f"No /bot{BOT_TOKEN}"}),
        ],
    }
    stub = Stub(project, message("Hi"), faults=faults)
    assert stub.replies(1) == ["Hello"]
    assert stub.times[1] - stub.times[0] >= 2
    assert sum("Trying again" in line for line in stub.log) == 3
    assert BOT_TOKEN not in str(stub.log) + caplog.text


def test_a_wait_ends_when_the_bot_stops(project):
    Stub(project, faults={"sendMessage": [(429, {"ok": False, "parameters": {"retry_after": 500}})]})
    stop = Event()
    stop.set()
    with closing(BotApi(Settings.load())) as api, pytest.raises(Exception, match="Stopped while waiting"):
        api.send("Hi", stop, chat_id=7)


@pytest.mark.parametrize(
    ("words", "faults", "code", "advice"),
    [
        ([], {}, 2, "--allow-chat"),
        (["--allow-chat", "-9", "--token", "not a token"], {}, 2, "should look like"),
        (["--allow-chat", "7"], {"getMe": [(401, {"ok": False})]}, 1, "did not accept the token"),
        (["--allow-chat", "7"], {"getUpdates": [CONFLICT] * 15}, 1, "another bot"),
    ],
)
def test_it_will_not_run_without_chats_or_a_working_token(project, words, faults, code, advice):
    project.monkeypatch.setattr("extensions.yaml_agent.channels.telegram.OUTAGE_PAUSE", 0)
    Stub(project, faults=faults)
    said = project.command("telegram", "--agent-dir", project.agent(), *words)
    assert (said.code, advice in said.err, BOT_TOKEN in said.err) == (code, True, False)


@given(st.lists(st.tuples(st.sampled_from(["a", "😀", "word ", "line\n"]), st.integers(1, 5000)), max_size=4))
def test_splitting_loses_nothing_and_every_piece_fits(runs):
    text = "".join(piece * count for piece, count in runs)
    pieces = list(split(text))
    assert "".join(pieces).rstrip() == text.rstrip()
    assert all(0 < len(piece.encode("utf-16-le")) <= 2 * 4096 for piece in pieces)
