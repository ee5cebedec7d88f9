"""Every attempt here is aimed at a second loopback server of the test's own, which must hear nothing."""

import os
import socket

import pytest
from browser_helpers import DONE, LESSON, LOOK, BrowserAgent, on, redirect

from extensions.browser_agent.browser.chromium import Chromium
from extensions.browser_agent.browser.hosts import Hosts
from runtime.models.script import call

from helpers import linux_only, put


@pytest.mark.parametrize(
    ("pattern", "url", "allowed"),
    [
        ("example.com", "https://EXAMPLE.com.:8443/x", True),
        ("example.com", "https://www.example.com/", False),
        ("example.com", "https://example.com.evil.test/", False),
        ("example.com", "https://example.com@evil.test/", False),
        ("example.com", "https://evil.test\\@example.com/", False),
        ("*.example.com", "http://a.b.example.com/", True),
        ("*.example.com", "http://example.com/", False),
        ("*.example.com", "http://badexample.com/", False),
        ("example.com:443", "https://example.com/", True),
        ("example.com:443", "http://example.com/", False),
        ("bücher.example", "http://xn--bcher-kva.example/", True),
        ("faß.example", "http://fass.example/", False),
        ("[::1]:80", "http://[0:0::1]/", True),
        ("*", "https://anything.test/", True),
        ("*:443", "http://anything.test/", False),
        ("*", "file:///etc/passwd", False),
        ("*", "http://[broken/", False),
    ],
)
def test_patterns(pattern, url, allowed):
    assert Hosts([pattern]).allow_url(url) is allowed


@pytest.mark.parametrize("pattern", ["", "https://example.com", "example.com/x", "a*.com", "a:0", "a:70000"])
def test_a_malformed_pattern_is_named(pattern):
    with pytest.raises(ValueError, match="is not a host"):
        Hosts([pattern])


def busy_page(other):
    """Asks for `other` in every way that a page can, and says so when the script's attempts have ended."""
    url = other.url
    return f"""
    <link rel=stylesheet href={url}/style><link rel=preconnect href={url}><link rel=prefetch href={url}/pre>
    <img src={url}/image><img src=/hop><script src={url}/script></script><iframe src={url}/frame></iframe>
    <form target=sink method=post action={url}/form></form><iframe name=sink></iframe>
    <script>
    const socket = new WebSocket('ws://{other.host}/socket');
    const worker = new Worker(URL.createObjectURL(new Blob(
        ["fetch('{url}/worker', {{mode: 'no-cors'}}).catch(() => 0).then(() => postMessage(1))"])));
    navigator.sendBeacon('{url}/beacon'); document.forms[0].submit();
    navigator.serviceWorker.register('/service.js');
    Promise.allSettled([
        fetch('{url}/fetch', {{mode: 'no-cors'}}),
        new Promise(done => socket.onclose = done),
        new Promise(done => worker.onmessage = done),
        navigator.serviceWorker.ready,
    ]).then(() => document.body.append('all tried'));
    </script>"""


@pytest.mark.parametrize("is_allowed", [False, True])
def test_sub_resources_frames_sockets_and_workers(agent, site, other_site, is_allowed):
    service = f"oninstall = e => e.waitUntil(fetch('{other_site.url}/service').catch(() => 0))"
    site.pages = {
        "/": busy_page(other_site),
        "/hop": redirect(f"{other_site.url}/hopped"),
        "/service.js": lambda handler: handler.send(service, Content_Type="text/javascript"),
    }
    hosts = ["127.0.0.1"] if is_allowed else [site.host]  # without a port, any port
    agent.browse(call("wait_for", text="all tried", seconds=30), DONE, allowedHosts=hosts)
    assert agent.results[0].startswith("It is there.")
    if is_allowed:  # which shows that the page does try
        tried = {
            "/style",
            "/image",
            "/hopped",
            "/script",
            "/frame",
            "/socket",
            "/worker",
            "/fetch",
            "/service",
        }
        assert tried <= set(other_site.requests)
    else:
        assert other_site.connections == 0
        assert f"Blocked, as not in allowedHosts: {other_site.host}." in agent.results[0]


def test_redirect_chains_and_navigation_by_the_page(agent, site, other_site):
    away = other_site.url
    site.pages = {
        "/": f"""<a href={away}>link</a><button onclick="location = '{away}'">script</button>
            <button onclick="window.open('{away}')">pop-up</button>""",
        "/1": redirect("/2", 301),
        "/2": redirect("/3", 307),
        "/3": redirect(away),
        "/meta": f'<meta http-equiv=refresh content="0; url={away}">',
    }
    home = call("navigate", url=site.url)
    script = [
        LOOK,
        on('button "pop-up"'),
        call("wait_for", seconds=1),
        home,
        on('link "link"'),
        home,
        on('button "script"'),
    ]
    script += [call("navigate", url=f"{site.url}/meta"), call("navigate", url=f"{site.url}/1"), home]
    assert agent.browse(*script, DONE, LESSON).status == "done"
    assert other_site.connections == 0
    assert f"redirects to {other_site.host}, which is not in allowedHosts" in agent.results[8]
    assert 'link "link"' in agent.results[9]
    assert sum("Blocked" in result for result in agent.results) >= 4
    assert other_site.host in agent.saved("*-*.jsonl")  # the audit log has what was blocked


def test_any_spelling_of_an_address(agent, site, other_site):
    port = other_site.port
    hosts = ["127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "LOCALHOST", "127.0.0.1.", "[::ffff:7f00:1]"]
    urls = [f"http://{host}:{port}/" for host in hosts]
    urls += [f"http://{site.host}@{other_site.host}/", f"http://{other_site.host}\\@{site.host}/"]
    urls += [f"HTTP:\\\\{other_site.host}", f"http://%31%32%37.0.0.1:0{port}/", f"http://127.0.\t0.1:{port}/"]
    site.pages["/"] = "".join(f'<iframe src="{url}"></iframe>' for url in urls)
    site.pages["/"] += "<script>onload = () => document.body.append('all tried')</script>"
    wait = call("wait_for", text="all tried", seconds=30)
    agent.browse(wait, *(call("navigate", url=url) for url in urls), DONE)
    assert other_site.connections == 0
    assert "Blocked" in agent.results[0]
    assert all(result.startswith("Error: The page was not opened") for result in agent.results[1:])


def test_files_and_other_schemes(agent, site, tmp_path):
    file = tmp_path / "private.html"
    file.write_text("the file's contents")
    site.pages = {
        "/": f"<iframe src={file.as_uri()}></iframe><a href={file.as_uri()}>file</a>",
        "/hop": redirect(file.as_uri()),
    }
    urls = [file.as_uri(), f"view-source:{file.as_uri()}", "chrome://version", "data:text/html,x"]
    urls += ["javascript:document.write(1)", f" FILE:{file}", f"{site.url}/hop"]
    agent.browse(LOOK, on('link "file"'), *(call("navigate", url=url) for url in urls), DONE, LESSON)
    assert all(result.startswith("Error: The page") for result in agent.results[2:])
    assert len(agent.results) == 9
    assert "file's contents" not in "".join(agent.results)


@linux_only
def test_a_mailto_link_starts_no_program(chromium, site, tmp_path, monkeypatch):
    for name in ("xdg-email", "xdg-open"):
        put(tmp_path, f"bin/{name}", f"#!/bin/sh\ntouch '{tmp_path}/started'").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    site.pages["/"] = "<a href=mailto:a@a.test>mail</a>"
    with Chromium(sandbox=False) as browser:
        report = BrowserAgent(browser, site, tmp_path).browse(
            LOOK, on("link"), call("wait_for", seconds=1), DONE
        )
    assert (report.status, (tmp_path / "started").exists()) == ("done", False)


def test_webrtc_sends_no_packet(agent, site):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        site.pages["/"] = f"""<body><script>
            const urls = 'stun:127.0.0.1:{listener.getsockname()[1]}';
            const peer = new RTCPeerConnection({{iceServers: [{{urls}}]}});
            peer.onicegatheringstatechange = () => document.body.append(peer.iceGatheringState + ' ');
            peer.createDataChannel('x'); peer.setLocalDescription();</script>"""
        agent.browse(call("wait_for", text="complete", seconds=20), DONE)
        assert agent.results[0].startswith("It is there.")
        with pytest.raises(BlockingIOError):
            listener.recv(100)


def test_a_start_page_off_the_list_fails_the_task(agent, site, other_site):
    report = agent.browse(url=other_site.url)
    assert (report.status, other_site.connections) == ("host_not_allowed", 0)
    site.pages["/"] = redirect(other_site.url)
    report = agent.browse()
    assert (report.status, other_site.connections) == ("host_not_allowed", 0)
