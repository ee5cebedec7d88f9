"""With no flag given, no secret reaches the model or a saved file."""

import pytest

import config
from functions.get_file_content import get_file_content
from functions.get_files_info import get_files_info
from functions.write_file import write_file
from runtime.masking import Secrets
from runtime.models.script import call, say
from runtime.secret_values import secret_values
from sandbox.own_files import state_folder

from helpers import KEY, put, read, write

SECRET = "plum-orchard-gate"
PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "QUJD" * 16 + "\n-----END OPENSSH PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    "name", [".envrc", "docker/prod.env", ".ENV.local", ".git/config", ".npmrc", "home/.aws/credentials"]
)
def test_a_secret_file_is_not_read_searched_or_written(work, name):
    put(work, name, f"TOKEN={SECRET}\n")
    assert get_file_content(work, name).startswith("Error") and write_file(work, name, "x").startswith(
        "Error"
    )
    assert SECRET not in get_files_info(work, containing="TOKEN") + get_files_info(work, name, "TOKEN")


@pytest.mark.parametrize("name", [".env.example", "sample.env", ".env.template", "environment.py"])
def test_examples_stay_readable(work, name):
    put(work, name, "TOKEN=\n")
    assert get_file_content(work, name) == "TOKEN=\n"


def test_the_user_can_add_a_pattern(work, monkeypatch):
    put(work, "a.vault", SECRET)
    monkeypatch.setattr(config, "SECRET_FILES", [*config.SECRET_FILES, "*.vault"])
    assert get_file_content(work, "a.vault").startswith("Error")


@pytest.mark.parametrize("before", ["", "notes\n" * 166_664], ids=["first", "far down"])
def test_a_private_key_is_known_anywhere_in_any_file(work, before):
    put(work, "deploy", before + PRIVATE_KEY), put(work, "a.py", 'MARK = "-----BEGIN RSA PRIVATE KEY-----"\n')
    assert get_file_content(work, "deploy").startswith("Error")
    assert "deploy:" not in get_files_info(work, containing="QUJD")
    assert get_file_content(work, "a.py").startswith("MARK")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (f"DEBUG=true\nPORT=5432\nHOST=localhost\nDB_PASSWORD={SECRET} # mine", {SECRET}),
        (f"export API_TOKEN='{SECRET}'\r\n", {SECRET}),
        (f"URL=postgres://app:{SECRET}@db/shop", {SECRET}),
        (f'{{"client_secret": "{SECRET}"}}', {SECRET}),
        ("DSN=a1b2c3d4e5f6a7b8c9d0", {"a1b2c3d4e5f6a7b8c9d0"}),
        ("DB_USER=postgres\nDB_PASSWORD=postgres", set()),
        (f'{{"port": 5432, "db": {{"password": "{SECRET}"}}}}', {SECRET}),
        (f'CONN="Server=db;Password={SECRET};Timeout=300000"', {SECRET}),
        (f"DB_PASSWORD={SECRET}\nDB_PASSWORD_TEST={SECRET}", {SECRET}),
        ("DB_PASSWORD_PROD=Winter2026!\nTOKEN_TYPE=Bearer\nKEY_FILE=/run/key1.pem", {"Winter2026!"}),
        (f"localhost:5432:shop:app:{SECRET}", {SECRET}),
        ("LICENSE=7K2M-9QX4-B8ZT-3HW6-R5NC", {"7K2M-9QX4-B8ZT-3HW6-R5NC"}),
        ("TOKEN_ENCODING=cl100k_base\nURL=http://a/?sort_key=created_at&auth=required", set()),
        ("A=postgres://user:password@db/a\nB=postgres://postgres:postgres@db/b", set()),
        ("MODEL=text-embedding-3-small\nurl = https://example.com/me/cs50-final-project.git", set()),
    ],
)
def test_only_the_secret_values_of_a_file_are_masked(text, values):
    assert set(secret_values(text)) == values


def test_what_a_script_prints_is_masked_for_the_model_and_in_the_transcript(cli, work):
    put(work, ".env", f"PORT=5432\nDB_PASSWORD={SECRET}\n"), put(work, "id", PRIVATE_KEY)
    code = "print(open('id').read()); raise ValueError(open('.env').read())"
    ran = cli(
        f"Why {SECRET}?", "--no-sandbox", "--verbose", script=[call("run_python_file", code=code), say("ok")]
    )
    saved = "".join(path.read_text("utf-8") for path in state_folder().rglob("transcript.jsonl"))
    for text in (str(ran.server.requests), ran.out, saved):
        assert "PORT=5432" in text and SECRET not in text and "QUJD" not in text


def test_our_own_key_goes_to_no_model_and_its_mask_into_no_file(cli, work):
    path = put(work, "settings.py", source := f'KEY = "{KEY}"\nA = 1\n')
    script = [read("settings.py"), write("settings.py", 'KEY = "[hidden key]"\nA = 2\n'), say("ok")]
    ran = cli("go", "--base-url", "{url}/v1", "--model", "local", script=script)
    assert KEY not in str(ran.server.requests) and path.read_text() == source


def test_a_template_that_only_names_the_key_marker_is_readable_and_not_masked(work):
    text = 'KEY="-----BEGIN PRIVATE KEY-----\\n...\\n"\nexpected -----BEGIN PRIVATE KEY----- first\n'
    put(work, ".env.example", text)
    assert get_file_content(work, ".env.example") == Secrets([]).hide(text) == text


@pytest.mark.parametrize("line", ['b"{}\\n"', "[INFO] {}", " " * 40 + '+ "{}\\n"'])
def test_a_private_key_is_known_inside_code_or_a_log(work, line):
    put(work, "a.txt", "\n".join(map(line.format, PRIVATE_KEY.splitlines())))
    assert get_file_content(work, "a.txt").startswith("Error")


def test_a_secret_that_env_passes_is_masked(cli, work, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    put(work, "log.txt", f"sent {SECRET}")
    ran = cli("go", "--env", "SHOP_TOKEN", script=[read("log.txt"), say("ok")])
    assert ran.results == ["sent [hidden key]"]
