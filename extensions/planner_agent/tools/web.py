"""Fetches a web page as Markdown. The model chooses the address, so we check it, and every redirect too."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence

import httpx2
from html_to_markdown import ConversionOptions, convert

import config
from extensions.common.background import Background
from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from functions.errors import ToolError
from runtime import VERSION

MAX_BYTES = 5_000_000  # after decompression
MAX_REDIRECTS = 5
NAT64 = ipaddress.ip_network("64:ff9b::/96")


def web_fetch(context: ToolContext, url: str, offset: int = 0) -> str:
    timeout = context.run.setup.timeout
    try:
        with Background() as background:  # an async task can be cancelled at any point of a slow request
            text = background.call(
                _fetch, url, context.allowed_hosts, timeout=timeout, cancel=context.run.cancel
            )
    except TimeoutError:
        raise ToolError(f"the page did not arrive within {timeout:g} seconds") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise ToolError(f"cannot fetch {url}: {error or type(error).__name__}") from None
    if not 0 <= offset <= len(text):
        raise ToolError(f"offset must be from 0 to {len(text)}")
    end = offset + config.MAX_CHARS
    notice = f"\n[...Cut at {end} of {len(text)} characters. Read on with offset={end}.]" * (end < len(text))
    return text[offset:end] + notice or "The page has no text."


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):  # an IPv6 address can contain an IPv4 address in several ways
        carried = ipaddress.IPv4Address(ip.packed[-4:]) if ip in NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried:
            return is_public(str(carried))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


async def _fetch(given: str, allowed_hosts: Sequence[str]) -> str:
    url = httpx2.URL(given.strip())
    for _ in range(MAX_REDIRECTS + 1):
        addresses = await _checked_addresses(url, allowed_hosts)
        # We use no proxy, because it would look the name up again. Each request gets a new client, so
        # that one host's cookies never reach another.
        async with httpx2.AsyncClient(trust_env=False, timeout=None) as client:
            response = await _get(client, url, addresses)
            try:
                if not response.has_redirect_location:
                    return await _read(response, url)
            finally:
                await response.aclose()
        url = url.join(response.headers["location"])
    raise ToolError(f"the page redirects more than {MAX_REDIRECTS} times")


async def _checked_addresses(url: httpx2.URL, allowed_hosts: Sequence[str]) -> list[str]:
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise ToolError("the address must start with http:// or https://, and hold no password")
    found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    addresses = [str(address[0]) for *_, address in found]
    is_allowed = url.host in (host.strip("[]").lower() for host in allowed_hosts)
    if not (is_allowed or all(map(is_public, addresses))):
        raise ToolError(f"{url.host} is a private address. Only the user can allow it, with --allow-host.")
    return addresses


async def _get(client: httpx2.AsyncClient, url: httpx2.URL, addresses: list[str]) -> httpx2.Response:
    """Connect to an address that we checked. Looking the name up again could give a different one."""
    request = client.build_request(
        "GET",
        url.copy_with(host=addresses[0]),
        headers={
            "Host": url.netloc.decode(),
            "User-Agent": f"agent-smith/{VERSION}",
            "Accept-Encoding": "gzip",
        },
        extensions={"sni_hostname": url.raw_host.decode()},
    )
    try:
        return await client.send(request, stream=True)
    except httpx2.ConnectError:
        if len(addresses) == 1:
            raise
    return await _get(client, url, addresses[1:])


async def _read(response: httpx2.Response, url: httpx2.URL) -> str:
    if not response.is_success:
        raise ToolError(f"the server answered {response.status_code} {response.reason_phrase}")
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not (kind.startswith("text/") or kind.endswith(("json", "xml", "javascript", "yaml"))):
        raise ToolError(f"the page is {kind}, and only text can be fetched")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_BYTES:
            raise ToolError(f"the page is over {MAX_BYTES:,} bytes")
    text = body.decode(response.encoding or "utf-8", "replace")
    if "html" not in kind:
        return text
    return convert(text, ConversionOptions(base_url=str(url), skip_images=True)).content or ""


WEB_FETCH = ToolDefinition(  # it is not read_only, because an address can carry data out
    "web_fetch",
    "Fetch a web page, as Markdown.",
    web_fetch,
    required={"url": ("string", "An http or https address.")},
    optional={"offset": ("integer", "Character to start at. Default: 0.")},
)
