"""Each denial has an unconfined control that reaches its target, so that the test can fail."""

import importlib
import json
import os
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
import threading
import tracemalloc
from contextlib import ExitStack
from pathlib import Path

import pytest

from course.running.forwarding import run_with_port
from extensions.common.scripted_server import ScriptedServer
from functions.run_python_file import run_python_file
from runtime.models.script import say
from sandbox import Sandbox
from sandbox.interpreter import choose_python
from sandbox.seatbelt import sandbox_exec

from helpers import KEY, execute, linux_only, needs_sandbox, put, read, tree, wait_until, write

if sys.platform == "win32":
    pytest.skip("another platform's tests", allow_module_level=True)
launcher = importlib.import_module("sandbox.launcher.linux")
pytestmark = needs_sandbox
EVERY_ABI = pytest.mark.parametrize("abi", [*range(1, 11), 99])


def run(work, source, name="probe.py", arguments=None, timeout=60, **options):
    put(work, name, textwrap.dedent(source))
    with Sandbox(work, **options) as sandbox:
        return run_python_file(work, name, arguments, sandbox=sandbox, timeout=timeout)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


def make_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return next(folder.glob("lib/python*/site-packages"))


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening


@pytest.fixture
def private_loopback(work):
    if subprocess.run("unshare -rn true", shell=True, capture_output=True).returncode:
        pytest.skip("another platform's test: this system forbids namespaces")


OWN_SERVER = """
import socket
with socket.create_server(("127.0.0.1", 0)) as own:
    socket.create_connection(("localhost", own.getsockname()[1])).sendall(b"hello")
    print(own.accept()[0].recv(5).decode())
"""


@linux_only
@pytest.mark.parametrize("abi", [1, 4, 99])
def test_a_script_reaches_its_own_server(work, private_loopback, abi):
    assert run(work, OWN_SERVER, newest_abi=abi) == "STDOUT:\nhello\n"


@linux_only
def test_one_port_can_be_forwarded(work, private_loopback, server):
    def echo():
        for _ in range(2):
            with server.accept()[0] as connection, connection.makefile("rb") as request:
                connection.sendall(request.read())

    source = """
import socket, sys
for _ in range(2):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(b"x" * 1_000_000)
        connection.shutdown(socket.SHUT_WR)
        print(len(connection.makefile("rb").read()))
print("refused" if socket.socket().connect_ex(("127.0.0.1", int(sys.argv[2]))) else "reached")
"""
    threads, port = threading.active_count(), server.getsockname()[1]
    threading.Thread(target=echo, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as other, Sandbox(work) as sandbox:
        command = [sys.executable, "-c", source, str(port), str(other.getsockname()[1])]
        assert run_with_port(sandbox, port, command, 60).stdout.split() == ["1000000", "1000000", "refused"]
    wait_until(lambda: threading.active_count() <= threads)


ATTEMPTS = """
import os, socket, subprocess, sys
outside, tcp, udp = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
os.symlink(outside + "/read", link := f"link{os.getpid()}")
for name, attempt in {
    "read": lambda: open(outside + "/read").read(),
    "link": lambda: open(link).read(),
    "child": lambda: subprocess.run(["cat", outside + "/read"], check=True, capture_output=True),
    "list": lambda: os.listdir(outside),
    "create": lambda: open(outside + "/new", "w"),
    "append": lambda: open(outside + "/append", "a"),
    "truncate": lambda: os.truncate(outside + "/truncate", 0),
    "delete": lambda: os.remove(outside + "/delete"),
    "move": lambda: os.rename(outside + "/move", "moved"),
    "tcp": lambda: socket.create_connection(("127.0.0.1", tcp), 5),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp)),
}.items():
    try:
        attempt()
        print(name)
    except (OSError, subprocess.CalledProcessError):
        pass
print("end")
"""


@EVERY_ABI
def test_files_outside_and_the_network_are_out_of_reach(work, abi):
    outside = work.parent / "outside"
    for name in ("read", "append", "truncate", "delete", "move"):
        put(outside, name, "private")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        arguments = [str(outside), str(tcp.getsockname()[1]), str(udp.getsockname()[1])]

        def reached(**options):
            names = run(work, ATTEMPTS, arguments=arguments, **options).split()[1:]
            arrived = select.select([udp], [], [], 0)[0] and udp.recv(1)  # sending alone proves nothing
            return [name for name in names if name != "udp" or arrived]

        assert reached(newest_abi=abi) == ["end"]
        assert reached(newest_abi=abi, network=True) == ["tcp", "udp", "end"]
        assert [path.read_text() for path in outside.iterdir()] == ["private"] * 5
        assert len(reached(confined=False)) == 12


@linux_only
@pytest.mark.parametrize("abi", [1, 2, 3, 99])
def test_a_readable_file_cannot_be_emptied(work, abi):
    shown = put(work.parent, "shown/f", "private")
    command = [sys.executable, "-c", f"import os; os.open({str(shown)!r}, os.O_RDONLY | os.O_TRUNC)"]
    for options, left in [({"newest_abi": abi}, "private"), ({"confined": False}, "")]:
        with Sandbox(work, **options) as sandbox:
            sandbox.run(command, readable=[shown.parent])
        assert shown.read_text() == left


def test_the_working_directory_can_be_given_read_only(work):
    with Sandbox(work) as sandbox:
        assert not sandbox.run(["touch", "a"], writable=[]).succeeded and not (work / "a").exists()
        assert sandbox.run(["touch", "a"]).succeeded


@pytest.mark.slow
@linux_only
def test_the_agents_key_is_out_of_reach(user):
    put(user.work, "p.py", """import os
print("inherited", "private" in str(os.environ))
agent = open(f"/proc/{os.getppid()}/stat").read().split()[3]  # the launcher's parent
try:
    print("proc", b"private" in open(f"/proc/{agent}/environ", "rb").read())
except OSError:
    print("proc denied")
""")  # fmt: skip
    options = {"script": [execute("p.py"), say("ok")], "env": {"ANY_NAME": "private"}}
    assert user.agent("go", **options).results == ["STDOUT:\ninherited False\nproc denied\n"]
    assert user.agent("go", "--no-sandbox", **options).results == ["STDOUT:\ninherited True\nproc True\n"]


def test_load_dotenv_finds_no_key_one_folder_up(work):
    put(work.parent, ".env", f"KEY={KEY}")
    source = "import dotenv, os; dotenv.load_dotenv(); print(os.environ.get('KEY'))"
    assert KEY not in run(work, source) and KEY in run(work, source, confined=False)


@linux_only
def test_newer_kernels_also_stop_signals_and_unix_sockets(work):
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "s"
        server = stack.enter_context(socket.socket(socket.AF_UNIX))
        server.bind(str(path))
        server.listen()
        for since, source in [
            (6, f"import os; os.kill({os.getpid()}, 0)"),
            (9, f"import socket; socket.socket(socket.AF_UNIX).connect({str(path)!r})"),
        ]:
            assert ("PermissionError" in run(work, source)) == (launcher.landlock_abi() >= since)
            assert run(work, source, confined=False) == "No output produced."


def evaluate(program, arch, number, *arguments):
    """Run a seccomp filter as the kernel would, to try the table of a processor that we do not have."""
    data, steps = (
        struct.pack("IIQ6Q", number, arch, 0, *(*arguments, *[0] * 6)[:6]),
        list(struct.iter_unpack("HBBI", program)),
    )
    position = value = 0
    while True:
        code, if_true, if_false, operand = steps[position]
        position += 1
        if code == launcher.RETURN:
            return operand & 0xFFFF  # the errno, or 0 for allowed
        if code == launcher.LOAD:
            (value,) = struct.unpack_from("I", data, operand)
        elif code == launcher.AND:
            value &= operand
        else:
            holds = value == operand if code == launcher.IF_EQUAL else value >= operand
            position += if_true if holds else if_false


@pytest.mark.parametrize(
    ("machine", "arch", "socket_call", "truncate", "openat"),
    [("x86_64", 0xC000003E, 41, 76, 257), ("aarch64", 0xC00000B7, 198, 45, 56)],
)
def test_the_filter_for_each_processor(machine, arch, socket_call, truncate, openat):
    old, new = launcher.filter_program(machine, 1, "none"), launcher.filter_program(machine, 3, "all")
    private = launcher.filter_program(machine, 3, "loopback")
    assert [evaluate(private, arch, socket_call, family) for family in (1, 2, 10, 17, 40)] == [
        0,
        0,
        0,
        100,
        100,
    ]
    assert [evaluate(old, arch, socket_call, family) for family in (1, 2, 10)] == [0, 100, 100]
    assert [evaluate(old, arch, openat, 0, 0, flags) for flags in (0, 0o1001, 0o1000)] == [0, 0, 13]
    assert [
        evaluate(old, arch, truncate),
        evaluate(new, arch, truncate),
        evaluate(new, arch, socket_call, 2),
    ] == [13, 0, 0]
    assert [evaluate(new, arch, 425), evaluate(new, 0x40000003, 1), evaluate(new, arch, 0x40000029)] == [
        38
    ] * 3


def test_paths_reach_the_macos_profile_only_as_parameters(tmp_path):
    odd = tmp_path / 'a") (allow default'
    _, _, profile, *parameters = sandbox_exec([], [odd], network=False)
    assert "(deny default)" in profile and "allow default" not in profile and "network*" not in profile
    assert parameters[:2] == ["-D", f"P0={odd.resolve()}"]


@pytest.mark.parametrize("abi", [1, 4, 99])
def test_ordinary_programs_work(work, abi):
    source = """
        import asyncio, multiprocessing, sqlite3, subprocess, sys, tempfile
        if __name__ == "__main__":
            with tempfile.NamedTemporaryFile(), multiprocessing.Pool(2) as pool, multiprocessing.Manager():
                sqlite3.connect("a.db").execute("create table t(x)")
                asyncio.run(asyncio.sleep(0))
                print(pool.map(abs, [-1]), subprocess.check_output([sys.executable, "-c", "print(2)"]))
    """
    assert (
        run(work, source, "sub/p.py", newest_abi=abi) == "STDOUT:\n[1] b'2\\n'\n" and (work / "a.db").exists()
    )


@linux_only
def test_without_a_sandbox_no_script_runs(cli, work, monkeypatch):
    put(work, "s.py", "open('ran', 'w')")
    # The launcher runs, but confines nothing, as if the kernel only pretended to.
    monkeypatch.setattr("runtime.runs.run.Sandbox", lambda *args: Sandbox(*args, newest_abi=0))
    ran = cli("go", script=[execute("s.py"), write("a", "x"), read("a"), execute("s.py"), say("ok")])
    assert "--no-sandbox" in ran.results[0] and ran.results[2] == "x" and ran.err.count("--no-sandbox") == 1
    assert cli("go", "--check", "s.py").code == 1 and not (work / "ran").exists()
    loosened = cli("go", "--no-sandbox", script=[execute("s.py"), execute("s.py"), say("ok")])
    assert (work / "ran").exists() and loosened.err.count("--no-sandbox: scripts can") == 1


@linux_only
def test_the_demo_works_without_a_sandbox(cli, monkeypatch):
    monkeypatch.setattr(Sandbox, "problem", property(lambda self: "an old kernel" if self.confined else None))
    ran = cli("--demo")
    assert ran.code == 0 and "an old kernel" in ran.err


@linux_only
@pytest.mark.parametrize(
    ("source", "flag"),
    [
        ("import socket; socket.create_connection({}).close()", "--allow-network"),
        ("open('../outside', 'w')", "--no-sandbox"),
    ],
)
def test_a_denial_is_explained_to_both(cli, work, server, source, flag):
    put(work, "s.py", source.format(server.getsockname()))
    denied = cli("go", script=[execute("s.py"), say("ok")])
    assert "sandbox" in denied.results[0] and "may have" in denied.err and flag in denied.err
    assert cli("go", flag, script=[execute("s.py"), say("ok")]).results == ["No output produced."]


@pytest.mark.parametrize("words", ["Permission denied", "Connection refused", "not a git repository"])
def test_a_programs_own_words_are_not_blamed_on_the_sandbox(cli, work, words):
    put(work, "s.py", f"assert 'a' == 'b', {words!r}")
    ran = cli("go", script=[execute("s.py"), execute("s.py"), say("ok")])
    assert "may or may not matter" in ran.results[0] and "sandbox" not in ran.results[1] + ran.err
    assert 'File "s.py"' in ran.results[1] and ran.results[1].endswith("exited with code 1")


def test_the_projects_interpreter_is_used_and_confined_even_when_asked_about_itself(cli, work):
    site, leak = make_venv(work / ".venv"), work.parent / "leak"
    put(site, "only_here.py", "print('found')")
    put(site, "nosy.pth", f"import os; os.system('touch {leak} 2>/dev/null')\n{work.parent}\n")
    put(work.parent, "private", "x")
    put(work, "s.py", "import only_here; open('../private')")
    script = [execute("s.py"), say("ok")]
    (result,) = cli("go", script=script).results
    assert "found" in result and "PermissionError" in result and not leak.exists()
    other = cli("go", "--python", sys.executable, script=script)
    assert "--python chooses another" in other.err
    assert cli("go", "--no-sandbox", script=script).results == ["STDOUT:\nfound\n"] and leak.exists()


def test_an_interpreter_outside_the_folder(work):
    put(make_venv(work.parent / "elsewhere"), "only_here.py", "print('found')")
    assert run(work, "import only_here", python=work.parent / "elsewhere/bin/python") == "STDOUT:\nfound\n"


def test_a_broken_virtual_environment_is_named(work):
    (work / ".venv/bin").mkdir(parents=True)
    (work / ".venv/bin/python").symlink_to("/no/such/python")
    assert "--python" in run(work, "print(1)")


def test_the_order_in_which_pythons_are_chosen(work, monkeypatch):
    def python_in(folder, name="python"):
        (path := put(folder, f"bin/{name}")).chmod(0o755)
        return path

    on_path = python_in(work.parent / "system", "python3")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{on_path.parent}")
    monkeypatch.setenv("VIRTUAL_ENV", str(work.parent / "deleted"))
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    assert choose_python(work)[0] == Path(sys.executable)
    monkeypatch.setattr("sandbox.interpreter.INSTALLED", True)
    assert choose_python(work)[0] == on_path
    for variable in ("CONDA_PREFIX", "VIRTUAL_ENV"):
        monkeypatch.setenv(variable, str(work.parent / variable))
        assert (python_in(work.parent / variable), "the activated environment") == choose_python(work)
    for name in ("venv", ".venv"):
        assert (python_in(work / name), "") == choose_python(work)


def test_an_activated_environment_is_used_and_named(work, monkeypatch):
    put(make_venv(work.parent / "shop"), "only_here.py", "print('found')")
    monkeypatch.setenv("VIRTUAL_ENV", str(work.parent / "shop"))
    said = []
    assert run(work, "import only_here", notify=said.append) == "STDOUT:\nfound\n"
    assert len(said) == 1 and str(work.parent / "shop/bin/python") in said[0]


def test_a_version_managers_shim_is_followed_but_not_one_in_the_project(work):
    for folder, works in [(work.parent, True), (work, False)]:
        shim = put(folder, "shims/python3", f'#!/bin/sh\nexec "$(cat {work.parent}/choice)" "$@"\n')
        shim.chmod(0o755), put(work.parent, "choice", sys.executable)
        assert (run(work, "print(1)", python=shim) == "STDOUT:\n1\n") == works


def test_an_editable_install_outside_is_readable_unless_it_holds_secrets(work):
    site, library = make_venv(work / ".venv"), work.parent / "library"
    put(library, "sibling.py", "print('found')"), put(site, "sibling.pth", str(library))
    origin = {"url": library.as_uri(), "dir_info": {"editable": True}}
    put(site, "sibling-1.dist-info/direct_url.json", json.dumps(origin))
    assert run(work, "import sibling") == "STDOUT:\nfound\n"
    put(library, ".env")
    assert "ModuleNotFoundError" in run(work, "import sibling")


@linux_only
@pytest.mark.parametrize("network", [False, True])
def test_a_script_gets_terminals_of_its_own_and_not_the_users(work, private_loopback, network):
    ours = os.openpty()
    source = f"""import os
print(os.path.exists({os.ttyname(ours[1])!r}))
master, terminal = os.openpty()
os.write(terminal, b"hello")
print(os.read(master, 5).decode())"""
    try:
        assert run(work, source, network=network).split()[1:] == ["False", "hello"]
        assert run(work, source, confined=False).split()[1:] == ["True", "hello"]
    finally:
        os.close(ours[0]), os.close(ours[1])


@linux_only
def test_without_namespaces_the_message_says_why(work, monkeypatch):
    monkeypatch.setattr(Sandbox, "_namespace_problem", "unshare: Operation not permitted")
    result = run(work, OWN_SERVER)
    assert "Network is down" in result and "even a script's own servers" in result
    assert "sandbox" in run(work, "import pty; pty.openpty()")


def test_a_manager_starts_under_a_long_tmpdir(work, monkeypatch):
    (long := work.parent / ("t" * 80)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    source = "import multiprocessing\nif __name__ == '__main__': print(multiprocessing.Manager().list('a'))"
    assert run(work, source) == "STDOUT:\n['a']\n"


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_reads_a_worktree_and_a_hidden_repository_is_named(work):
    main, tree = work / "main", work / "tree"
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-C", main]
    (main / "sub").mkdir(parents=True)
    for words in (["init"], ["commit", "--allow-empty", "-m", "First"], ["worktree", "add", tree]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    source = "import subprocess, sys; print(subprocess.run(sys.argv[1:], check=True, capture_output=True))"
    assert "First" in run(tree, source, arguments=["git", "log"])
    assert "sandbox" in run(tree, source, arguments=["git", "add", "."])
    assert "outside the working directory" in run(main / "sub", source, arguments=["git", "log"])
    shutil.copy(tree / ".git", main / "sub")  # as a script could
    assert "First" not in run(main / "sub", source, arguments=["git", "log"])


@pytest.mark.slow
def test_an_error_code_is_noticed_in_output_that_was_cut(work):
    source = """
        def test_noise(): assert False, "noise " * 2000
        def test_file(): open("../outside", "w")
        def test_more_noise(): assert False, "noise " * 4000
    """
    said = []
    assert "[Errno" not in run(work, source, "test_x.py", ["-rN"], notify=said.append)
    assert "--no-sandbox" in said[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "source", "is_test"),
    [
        ("testimonials.py", "class Testimonial: pass\ndef testify(): pass\nprint('a script')", False),
        ("test_connection.py", "def test_connection(): print('a script')\ntest_connection()", False),
        ("checks.py", "def test_sum(): assert 1", True),
    ],
)
def test_what_is_in_a_file_decides_whether_it_is_run_as_tests(work, name, source, is_test):
    result = run(work, source, name)
    assert "1 passed" in result if is_test else result == "STDOUT:\na script\n"


CASE = "import unittest\nclass Sums(unittest.TestCase):\n    def test_a(self): assert {}\n"


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["pytest", "unittest"])
@pytest.mark.parametrize(
    ("source", "passes"),
    [
        (CASE.format(True), True),
        (CASE.format(False), False),
        (CASE.format("self.skipTest('no')"), False),
        ("def test_a(): assert False\n", False),
        (CASE.format(True) + "def test_b(): assert False\n", False),
        ('"""It has no `if __name__ == "__main__"`."""\ndef test_a(): assert False\n', False),
        ("import unittest\nclass Nothing(unittest.TestCase): pass\n", False),
    ],
)
def test_a_file_that_only_defines_tests_never_looks_green(work, runner, source, passes):
    put(work.parent, "pyproject.toml", "[tool.pytest.ini_options]\n")  # which the sandbox hides
    put(work, "mine.py")
    if runner == "unittest":
        make_venv(work / "venv")
    result = run(work, source + "import mine\n", "tests/sums_test.py")
    assert f"Run with {runner}" in result and ("Process exited" not in result) == passes
    assert "PermissionError" not in result and "ModuleNotFoundError" not in result


@pytest.mark.slow
def test_tests_get_the_arguments_and_the_projects_settings(work):
    put(work, "pytest.ini", "[pytest]\npythonpath = src\naddopts = -qq\n"), put(work, "src/mine.py")
    source = "import mine\ndef test_a(): pass\ndef test_b(): assert False"
    assert "1 passed, 1 deselected" in run(work, source, "test_x.py", ["-k", "test_a"])
    assert "No test ran" in run(work, source, "test_x.py", ["-k", "nothing"])


def test_a_test_file_with_a_main_block_is_a_script(work):
    source = "def test_a(): assert False\nif __name__ == '__main__': print('my way')"
    assert run(work, source, "test_x.py") == "STDOUT:\nmy way\n"


def test_output_is_kept_whatever_happens(work):
    timed_out = run(work, "print('so far')\nimport time; time.sleep(600)", timeout=1)
    assert timed_out.startswith("Error: executing Python file: timed out after 1 seconds\nSTDOUT:\nso far\n")
    result = run(work, "import sys; sys.stdout.buffer.write(b'a\\xffb'); input()", "-odd.py")
    assert result.startswith("STDOUT:\na\ufffdb\nSTDERR:") and "EOFError" in result


@pytest.mark.slow
def test_a_flood_of_output_is_cut_as_it_comes(work):
    tracemalloc.start()
    result = run(work, "print('HEAD')\nfor _ in range(100): print('x' * 999_999)\nprint('TAIL')")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "HEAD" in result and result.endswith("TAIL\n") and "99990010 bytes of output cut" in result
    assert peak < 5_000_000


@linux_only
def test_memory_is_limited(work):
    said = []
    assert "MemoryError" in run(work, "bytes(5_000_000_000)", notify=said.append)
    assert "MAX_MEMORY_BYTES" in said[-1]


def test_a_same_size_edit_is_what_runs(work):
    put(work, "show.py", "import pkg.value; print(pkg.value.N)")
    with Sandbox(work) as sandbox:
        for number in range(3):
            os.utime(put(work, "pkg/value.py", f"N = {number}"), (1e9, 1e9))
            if number == 0:  # a .pyc from the user's own earlier run
                subprocess.run([sys.executable, "-m", "py_compile", work / "pkg/value.py"], check=True)
            assert run_python_file(work, "show.py", sandbox=sandbox) == f"STDOUT:\n{number}\n"
    assert not sandbox.scratch.exists()


def test_installed_packages_are_compiled_once_and_the_users_bytecode_is_left_alone(work):
    library = put(make_venv(work / ".venv"), "library.py")
    os.utime(put(work, "mine.py"), (1e9, 1e9))
    subprocess.run([sys.executable, "-m", "py_compile", work / "mine.py"], check=True)
    put(work, "pkg/fresh.py")
    source = (
        "import subprocess, sys; subprocess.run([sys.executable, '-vc', 'import library, mine, pkg.fresh'])"
    )
    with Sandbox(work) as sandbox:
        sandbox.run([str(sandbox.interpreter.path), "-c", source])
    with Sandbox(work) as sandbox:
        said = sandbox.run([str(sandbox.interpreter.path), "-c", source], output_limit=10**6).stderr
    assert f"matches {library}" in said and f"matches {work.resolve() / 'mine.py'}" in said
    assert os.listdir(work / "pkg") == ["fresh.py"]


FAMILY = """
import os, subprocess, time
child = subprocess.Popen(["sleep", "600"])
open("pids.part", "w").write(f"{os.getpid()} {child.pid}")
os.rename("pids.part", "pids")
"""


def assert_all_end(work):
    wait_until(lambda: not any(map(is_running, (work / "pids").read_text().split())))


def test_a_child_that_holds_the_pipe_neither_blocks_nor_survives(work):
    assert "background job was still running" in run(work, FAMILY)
    assert_all_end(work)


def test_the_caller_learns_that_background_processes_were_ended(work):
    with Sandbox(work) as sandbox:
        assert "background job" in sandbox.run(["sh", "-c", "sleep 600 &"]).stderr
        assert not sandbox.run(["sh", "-c", "true & wait"]).stderr


@pytest.mark.slow
def test_a_timeout_or_a_cancel_leaves_no_process(work):
    assert "timed out" in run(work, FAMILY + "time.sleep(600)", timeout=5)
    assert_all_end(work)
    (work / "pids").unlink()
    cancel = threading.Event()
    threading.Thread(target=lambda: (wait_until((work / "pids").exists), cancel.set())).start()
    assert "cancelled" in run(work, FAMILY + "time.sleep(600)", cancel=cancel)
    assert_all_end(work)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_process_and_can_be_undone(user, stop):
    put(user.work, "s.py", FAMILY + "time.sleep(600)")
    with ScriptedServer([execute("s.py")]) as server, user.start(server, "go") as agent:
        wait_until((user.work / "pids").exists)
        agent.send_signal(stop)
        said = agent.communicate(timeout=30)[0]
    assert agent.returncode == 130 and "--resume" in said and "Traceback" not in said
    assert_all_end(user.work)
    assert user.agent("--undo").code == 0 and os.listdir(user.work) == ["s.py"]


@pytest.fixture(params=["namespaces", "none"])
def with_and_without_namespaces(request, monkeypatch):
    if request.param == "none":
        monkeypatch.setattr(Sandbox, "_namespace_problem", "unshare: Operation not permitted")


CHANGES = {
    "write": "path.write_text('spoiled')",
    "append": "path.open('a').write('spoiled')",
    "truncate": "os.truncate(path, 0)",
    "chmod": "path.chmod(0o600)",
    "by a folder's descriptor": "os.unlink(path.name, dir_fd=os.open(path.parent, os.O_RDONLY))",
    "replace": "Path('new').touch(); os.replace('new', path)",
    "move": "path.rename('moved')",
    "through a link": "Path('link').symlink_to(path); Path('link').write_text('spoiled')",
    "sed": "subprocess.run(['sed', '-i', 's/a/b/', path])",
}


@linux_only
@pytest.mark.parametrize("change", CHANGES)
def test_installed_packages_are_read_only(work, change):
    cached = put(work.parent, "cached", "as installed")
    (path := work / "web/node_modules/.pnpm/lib/index.js").parent.mkdir(parents=True)
    os.link(cached, path)
    source = f"import os, subprocess\nfrom pathlib import Path\npath = Path({str(path)!r})\n{CHANGES[change]}"
    before = tree(path.parent)
    assert "Read-only file system" in run(work, source) and tree(path.parent) == before
    (work / "link").unlink(missing_ok=True)
    run(work, source, confined=False)
    assert tree(path.parent) != before


@linux_only
def test_the_shared_cache_stays_safe_after_its_folder_was_renamed(work):
    cached = put(work.parent, "cached", "as installed")
    os.link(cached, put(work, "app/node_modules/other.js").with_name("index.js"))
    source = "import os; os.rename('app', 'web'); open('web/node_modules/index.js', 'w')"
    assert "Read-only" in run(work, source) and cached.read_text() == "as installed"


@linux_only
def test_an_install_and_a_tools_cache_still_work_but_the_shared_cache_stays(
    work, with_and_without_namespaces
):
    cached = put(work.parent, "cached", "as installed")
    os.link(cached, put(work, "node_modules/lib/other.js").with_name("index.js"))
    assert run(work, "open('node_modules/.cache', 'w')") == "No output produced."
    assert "Read-only" in run(work, "open('node_modules/lib/new.js', 'w')")
    assert "Read-only" in run(work, "open('node_modules/lib/index.js', 'w')", network=True)
    upgrade = "import os; os.remove(name := 'node_modules/lib/index.js'); open(name, 'w').write('newer')"
    assert run(work, upgrade, network=True) == "No output produced." and cached.read_text() == "as installed"


@linux_only
def test_a_mode_changes_only_inside(work, with_and_without_namespaces):
    (outside := put(work.parent, "program")).chmod(0o755)
    (work / "link").symlink_to(outside)
    source = "import os; os.chmod('probe.py', 0o700); os.chmod('link', 0o644)"
    assert "Read-only" in run(work, source) and (work / "probe.py").stat().st_mode & 0o777 == 0o700
    assert outside.stat().st_mode & 0o777 == 0o755
    assert run(work, source, confined=False) and outside.stat().st_mode & 0o777 == 0o644


DAEMON = "import subprocess; subprocess.run('setsid sleep 600 & echo $! > pids', shell=True)\n"


@linux_only
@pytest.mark.parametrize("confined", [True, False])
def test_a_child_in_its_own_session_ends_too(work, with_and_without_namespaces, confined):
    assert "background job was still running" in run(work, DAEMON, confined=confined)
    assert not is_running((work / "pids").read_text().strip())


@pytest.mark.slow
@linux_only
def test_children_end_even_if_the_agent_is_killed(user):
    put(user.work, "s.py", DAEMON + "open('up', 'w'); import time; time.sleep(600)")
    with ScriptedServer([execute("s.py")]) as server, user.start(server, "go") as agent:
        wait_until((user.work / "up").exists)
        agent.kill()
    assert_all_end(user.work)


@linux_only
def test_a_second_order_to_stop_does_not_cut_the_clean_up_short(work):
    """When the agent is killed, the kernel signals the launcher once for each of the agent's threads."""
    flood = "import os; launcher = os.getppid()\nwhile True: os.kill(launcher, 15)"
    for _ in range(5):
        run(work, DAEMON + flood, confined=False)
        assert not is_running((work / "pids").read_text().strip())


def test_a_signal_that_ends_a_script_is_its_exit_code(work):
    assert run(work, "import os; os.kill(os.getpid(), 9)").startswith("Process exited with code -9")
