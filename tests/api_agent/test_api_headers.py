"""What callers and the operator say: headers, tool names and settings."""

import pytest
from api_agent.api_helpers import target_headers

from extensions.api_agent.network.target import read_target
from extensions.api_agent.options import Options
from functions.errors import ToolError
from runtime.outcome import UsageError
from runtime.settings import Settings

GOOD = target_headers("http://127.0.0.1/openapi.json", "rest")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X-Target-URL", ""),
        ("X-Target-URL", "example.com/openapi.json"),
        ("X-Target-URL", "file:///openapi.json"),
        ("X-Target-URL", "http://me:hunter2@127.0.0.1/"),
        ("X-Target-URL", "http://127.0.0.1:99999/"),
        ("X-Target-URL", "http://[::1/"),
        ("X-API-Type", ""),
        ("X-API-Type", "soap"),
        ("X-Target-Headers", "Authorization: hunter2"),
        ("X-Target-Headers", '["hunter2"]'),
        ("X-Target-Headers", '{"X-Key": 5}'),
        ("X-Target-Headers", '{"X-Key": "hunter2\\r\\nHost: other"}'),
        ("X-Target-Headers", '{"Host": "hunter2"}'),
        ("X-Allow-Unsafe-Paths", "/search"),
        ("X-Allow-Unsafe-Paths", '"*"'),
        ("X-Poll-Paths", "[1]"),
        ("X-Base-URL", "/v1"),
        ("X-Base-URL", "http://127.0.0.1/?key=hunter2"),
    ],
)
def test_a_missing_or_malformed_header_is_named_and_not_quoted(name, value):
    with pytest.raises(ToolError, match=f"^{name}") as raised:
        read_target(GOOD | {name: value}, Options())
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "name", "prefix"),
    [
        ("flights-api-qa.internal.example.com", None, "flights_example"),
        ("api.shop.example", None, "shop"),
        ("dev.api.example.co.uk", None, "example"),
        ("api.test", None, "api"),
        ("localhost:8000", None, "localhost"),
        ("127.0.0.1:8000", None, "api"),
        ("[::1]", None, "api"),
        ("shop.example", "Flights API", "flights_api"),
        ("shop.example", "3scale", "api_3scale"),
        ("shop.example", "???", "shop"),
        ("shop.example", "x" * 80, "x" * 32),
    ],
)
def test_prefix(host, name, prefix):
    assert read_target(target_headers(f"http://{host}/", "REST", API_Name=name), Options()).prefix == prefix


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://shop.example/v1", True),
        ("https://SHOP.example:443/v1/openapi.json?f=json", True),
        ("https://shop.example/v10/openapi.json", False),
        ("https://shop.example/v1/../admin", False),
        ("https://shop.example/v1/%2e%2e/admin", False),
        ("https://shop.example.other.example/v1", False),
        ("https://shop.example:8443/v1", False),
        ("http://shop.example/v1", False),
    ],
)
def test_the_operator_limits_the_targets(url, allowed):
    options = Options(allowed_targets=("https://shop.example/v1/",))
    if allowed:
        assert read_target(target_headers(url, "rest"), options).url.host == "shop.example"
    else:
        with pytest.raises(ToolError, match="API_AGENT_ALLOWED_TARGETS"):
            read_target(target_headers(url, "rest"), options)


def read(**given):
    return Options.read(Settings({"a test": {f"API_AGENT_{name}": text for name, text in given.items()}}))


def test_settings():
    assert (read().max_turns, read().max_polls, read().poll_delay) == (30, 20, 3)
    assert (read().max_tool_response_chars, read().recipe_cache_size) == (32_000, 64)
    options = read(ENABLE_RECIPES="False", POLL_DELAY="0.5", ALLOWED_TARGETS="http://a.test, http://b.test")
    assert (options.enable_recipes, options.poll_delay) == (False, 0.5)
    assert options.allowed_targets == ("http://a.test", "http://b.test")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("MAX_POLLS", "0"),
        ("MAX_POLLS", "1.5"),
        ("SQL_TIMEOUT", "nan"),
        ("ENABLE_RECIPES", "maybe"),
        ("ALLOWED_TARGETS", "shop.example"),
        ("ALLOWED_TARGETS", ","),
        ("OTLP_ENDPOINT", "collector:4318"),
    ],
)
def test_a_bad_setting_is_named(name, text):
    with pytest.raises(UsageError, match=f"API_AGENT_{name}"):
        read(**{name: text})
