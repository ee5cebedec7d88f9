"""The built-in tools, and what they may reach."""

import json
import os
import subprocess
import sys

import pytest
from yaml_agent.yaml_support import BOT_TOKEN

from extensions.yaml_agent.tools.health import alerts_for, system_health
from extensions.yaml_agent.tools.web import is_permitted
from runtime.models.script import call
from sandbox import Sandbox

from helpers import needs_sandbox, put, wait_until

FILES = """
tools: [read_log_tail, scan_directory, read_file, write_file, run_bash]
access: {read: [logs], workdir: work}
workflow: {max_tool_cycles: 30}
"""


@pytest.fixture
def folder(project):
    folder = project.agent(FILES)
    put(folder, "logs/app.log", "one\r\ntwo\r\nthree\r\n")
    put(folder, "logs_private/diary.txt", "private words")
    return folder


@pytest.mark.slow
def test_health_is_measured_with_the_gpu_where_there_is_one(project):
    put(project.root, "bin/nvidia-smi", "#!/bin/sh\necho 'Made-up GPU, 7, 100, 12288, 90'").chmod(0o755)
    project.set(PATH=f"{project.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    (result,) = project.results(
        project.agent("tools: [collect_system_health]"), call("collect_system_health")
    )
    health = json.loads(result)
    assert health["cpu"]["cores"] == os.cpu_count()
    assert 0 < health["memory"]["used_percent"] < 100
    assert (health["gpus"][0]["name"], health["gpus"][0]["memory_total_mib"]) == ("Made-up GPU", "12288")
    assert "gpu_temp_high" in health["alerts"] and "gpu_vram_high" not in health["alerts"]


@pytest.mark.slow
def test_health_names_a_busy_process_but_not_its_command_line():
    code = "print(flush=True)\nwhile True: pass  # a-made-up-password"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            # On a loaded machine, it is not among the busiest in every sample.
            wait_until(
                lambda: busy.pid in [one["pid"] for one in json.loads(system_health())["top_processes_cpu"]]
            )
            text = system_health()
        finally:
            busy.kill()
    assert "a-made-up-password" not in text
    assert 0 < json.loads(text)["memory"]["available_mb"] < json.loads(text)["memory"]["total_gb"] * 1000


def test_alerts_cover_every_disk_and_skip_what_a_gpu_does_not_report():
    calm, full = {"used_percent": 10}, {"used_percent": 95}
    gpu = {"memory_used_mib": "99", "memory_total_mib": "100", "temperature_c": "[N/A]"}
    health = {"cpu": calm, "memory": calm, "disk": calm, "other_disks": [], "gpus": "not measured"}
    assert alerts_for(health) == []
    worse = health | {"cpu": full, "memory": full, "other_disks": [full], "gpus": [gpu]}
    assert alerts_for(worse) == ["cpu_high", "disk_high", "gpu_vram_high", "memory_high"]


def test_a_file_is_found_however_the_model_names_it(project, folder):
    names = ["logs/app.log", "app.log", "../logs/app.log", str(folder / "logs/app.log")]
    assert (
        project.results(folder, *(call("read_log_tail", path=n, lines=2) for n in names))
        == ["two\nthree"] * 4
    )


def test_scanning_lists_and_searches(project, folder):
    steps = [call("scan_directory"), call("scan_directory", path="logs", containing="two")]
    everything, found = project.results(folder, *steps)
    assert "logs:\n- app.log: file_size=17" in everything and "diary" not in everything
    assert found.startswith("app.log:2: two")


@pytest.mark.slow
def test_nothing_outside_the_named_folders_is_read(project, folder):
    (folder / "logs/link.txt").symlink_to(folder / "logs_private/diary.txt")
    put(folder, "logs/.env", "private words")
    paths = [
        "logs_private/diary.txt",
        "../logs_private/diary.txt",
        "logs/link.txt",
        "logs/.env",
        "agent.yaml",
    ]
    paths.append(str(folder / "logs_private/diary.txt"))
    steps = [call(tool, path=path) for tool in ("read_file", "read_log_tail") for path in paths]
    results = project.results(folder, *steps, call("scan_directory", path=str(folder)))
    assert len(results) == 13 and all(result.startswith("Error:") for result in results)
    assert "private words" not in project.results(folder, call("scan_directory", containing="private"))[0]


def test_writing_stays_in_the_working_folder_and_loses_nothing_unread(project, folder):
    put(folder, "work/notes.txt", "mine")
    results = project.results(
        folder,
        call("write_file", path="../logs/app.log", content=""),
        call("write_file", path="notes.txt", content="blind"),
        call("read_file", path="notes.txt"),
        call("write_file", path="notes.txt", content="mine, and more"),
        call("write_file", path="notes.txt", content="all", old_content="more"),
    )
    assert [result.startswith("Error:") for result in results] == [True, True, False, False, False]
    assert (folder / "work/notes.txt").read_text() == "mine, and all"
    assert (folder / "logs/app.log").stat().st_size == 17


@pytest.mark.slow
def test_a_shortened_result_does_not_count_as_reading_the_file(project, folder):
    path = put(folder, "work/long.txt", "streamlinings\n" * 1000)
    overwrite = call("write_file", path="long.txt", content="short")
    views = [
        call("read_log_tail", path="long.txt"),
        call("scan_directory", path="long.txt", containing="lin"),
        call("run_bash", command="cat long.txt"),
        call("read_file", path="long.txt"),
    ]
    results = project.results(folder, *(step for view in views for step in (view, overwrite)))
    assert all("was not replaced" in result for result in results[1::2])
    assert path.stat().st_size == 14000


def test_agentforges_argument_names_work_without_a_schema_in_the_file(project, folder):
    tail, listing = project.results(
        folder,
        call("read_log_tail", log_path="app.log", path="", filter="T"),
        call("scan_directory", directory="logs"),
    )
    assert tail == "two\nthree" and listing.startswith("- app.log")


@needs_sandbox
@pytest.mark.slow
def test_bash_reaches_the_named_folders_and_no_others(project, folder):
    commands = [
        "cat ../logs/app.log > copy",
        "cat ../logs_private/diary.txt",
        "echo x >> ../logs/app.log",
        "env",
    ]
    project.set(TELEGRAM_BOT_TOKEN=BOT_TOKEN)
    _, read, written, env = project.results(folder, *(call("run_bash", command=c) for c in commands))
    assert (folder / "work/copy").read_text() == "one\ntwo\nthree\n"
    assert "private words" not in read and "exited with code 1" in read
    assert "exited with code 1" in written and (folder / "logs/app.log").stat().st_size == 17
    assert "HOME=" in env and BOT_TOKEN not in env
    assert subprocess.check_output(["bash", "-c", commands[1]], cwd=folder / "work") == b"private words"


@needs_sandbox
@pytest.mark.slow
def test_bash_has_no_network_even_to_a_named_host(project):
    site = project.web(lambda _: (200, b"hello"))
    folder = project.agent(f"tools: [run_bash]\naccess: {{workdir: work, hosts: ['{site.host}']}}")
    code = f"import urllib.request as r; r.build_opener(r.ProxyHandler({{}})).open('{site.url}')"
    (result,) = project.results(folder, call("run_bash", command=f'python -c "{code}"'))
    # The message depends on whether this system lets the sandbox have its own loopback.
    assert (
        "hides the files outside the working directory, the network" in result
        or "only the servers that it started" in result
    )
    assert not site.seen
    subprocess.run([sys.executable, "-c", code], check=True)
    assert site.seen


def test_without_a_sandbox_nothing_runs(project, folder):
    project.monkeypatch.setattr(Sandbox, "problem", "this kernel has no Landlock")
    (result,) = project.results(folder, call("run_bash", command="touch made"))
    assert "no sandbox here" in result and not (folder / "work/made").exists()


@pytest.mark.slow
def test_http_get_reaches_only_named_hosts_also_through_a_redirect(project):
    other = project.web(lambda _: (200, b"off the list"))
    pages = {
        "/text": (200, "café".encode("latin-1"), {"Content-Type": "text/plain; charset=latin-1"}),
        "/near": (302, b"", {"Location": "/text"}),
        "/far": (302, b"", {"Location": other.url}),
        "/loop": (302, b"", {"Location": "/loop"}),
        "/long": (200, b"x" * 1_000_000),
        "/image": (200, b"\x89PNG\0"),
        "/gone": (404, b"no such page"),
    }
    site = project.web(lambda request: pages[request.path])
    folder = project.agent(
        f"tools: [http_get]\naccess: {{hosts: ['{site.host}']}}\nworkflow: {{max_tool_cycles: 20}}"
    )
    urls = [*(site.url + path for path in pages), other.url, f"http://{site.host}@{other.host}/", "nonsense"]
    text, near, far, loop, long, image, gone, *refused = project.results(
        folder, *(call("http_get", url=url) for url in urls)
    )
    assert text == near == "HTTP 200\ncafé"
    assert all("permitted host" in result for result in (far, *refused)) and not other.seen
    assert "redirects more than" in loop and "Not text" in image and gone == "HTTP 404\nno such page"
    assert len(long) < 10_100 and "cut at" in long


@pytest.mark.slow
def test_headers_go_only_to_the_site_that_was_asked(project):
    other = project.web(lambda request: (200, request.headers.get("X-Key", "none").encode()))
    site = project.web(lambda _: (302, b"", {"Location": other.url}))
    folder = project.agent(f"tools: [http_get]\naccess: {{hosts: ['{site.host}', '{other.host}']}}")
    direct, redirected, refused = project.results(
        folder,
        call("http_get", url=other.url, headers={"X-Key": 1}),
        call("http_get", url=site.url, headers={"X-Key": 1}),
        call("http_get", url=other.url, headers={"HOST": "a.test"}),
    )
    assert (direct, redirected) == ("HTTP 200\n1", "HTTP 200\nnone") and "Host header" in refused


@pytest.mark.parametrize(
    ("url", "permitted"),
    [
        ("https://A.test/x", True),
        ("http://a.test:80", True),
        ("http://a.test:8080", False),
        ("ftp://a.test", False),
        ("https://a.test.b.test", False),
        ("https://www.a.test", False),
        ("https://x.y.wild.test", True),
        ("https://notwild.test", False),
    ],
)
def test_how_hosts_match(url, permitted):
    from httpx2 import URL

    assert is_permitted(URL(url), ["a.test", "*.wild.test"]) is permitted


@pytest.mark.slow
def test_a_notification_goes_only_to_a_named_chat(project):
    telegram = project.web(lambda _: (200, {"ok": True}))
    folder = project.agent("tools: [send_telegram]\naccess: {chats: [7, 8]}")
    project.set(TELEGRAM_API_URL=telegram.url)
    assert "TELEGRAM_BOT_TOKEN is not set" in project.results(folder, call("send_telegram", text="Hi"))[0]
    project.set(TELEGRAM_BOT_TOKEN=BOT_TOKEN)
    results = project.results(
        folder, call("send_telegram", text="*Hi*"), call("send_telegram", text="x", chat_id=9)
    )
    assert telegram.seen == [("sendMessage", {"chat_id": 7, "text": "*Hi*"})]
    assert "not among the permitted chats" in results[1]


@needs_sandbox
@pytest.mark.slow
def test_a_secret_in_any_folder_is_masked_and_the_mask_is_stored_nowhere(project):
    folder = project.agent("tools: [run_bash, save_memory]\naccess: {read: logs, workdir: work}")
    put(folder, "logs/.env", "DB_PASSWORD=made-up-password")
    shown, *stored = project.results(
        folder,
        call("run_bash", command="cat ../logs/.env"),
        call("run_bash", command="echo 'DB_PASSWORD=[hidden key]' > copy"),
        call("save_memory", key="db", value="[hidden key]"),
    )
    assert "DB_PASSWORD=[hidden key]" in shown and not (folder / "work/copy").exists()
    assert all(result.startswith("Error: nothing was changed") for result in stored)
