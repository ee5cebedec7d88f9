"""OpenTelemetry spans, made from a run's events. They hold names, counts and times: no arguments or data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NoOpTracer, Span, StatusCode, Tracer, set_span_in_context

from runtime import VERSION, events
from runtime.tools import Result, Tool

SERVICE = "agent-smith-api"
EXPORT_TIMEOUT = 2  # seconds; a collector that is down must not delay our exit


class Tracing:
    """This has its own provider, because the global one belongs to the program that imports us."""

    def __init__(self, endpoint: str) -> None:
        self.tracer: Tracer = NoOpTracer()
        self._provider = None
        if endpoint:
            address = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
            self._provider = TracerProvider(resource=Resource.create({"service.name": SERVICE}))
            self._provider.add_span_processor(
                BatchSpanProcessor(OTLPSpanExporter(address, timeout=EXPORT_TIMEOUT))
            )
            self.tracer = self._provider.get_tracer(SERVICE, VERSION)

    def close(self) -> None:
        if self._provider:
            self._provider.shutdown()

    @contextmanager
    def span(self, operation: str, name: str) -> Iterator[Span]:
        """An error's message may quote the API's data, so only its kind is recorded."""
        subject = "gen_ai.tool.name" if operation == "execute_tool" else "gen_ai.agent.name"
        with self.tracer.start_as_current_span(
            f"{operation} {name}",
            attributes={"gen_ai.operation.name": operation, subject: name},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except Exception as error:
                fail(span, type(error).__name__)
                raise

    def traced(self, tool: Tool) -> Tool:
        """Return the same tool, with a span around each call."""

        def function(**arguments: object) -> str | Result:
            with self.span("execute_tool", tool.name):
                return tool.function(**arguments)

        return replace(tool, function=function)


def fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


@dataclass
class TurnSpans:
    """A listener that makes a span of each model turn."""

    tracer: Tracer
    query: Span
    model: str
    provider: str
    turn: Span | None = None

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Asking():
                attributes = {
                    "gen_ai.operation.name": "generate_content",
                    "gen_ai.provider.name": self.provider,
                    "gen_ai.request.model": self.model,
                    "agent_smith.conversation": event.conversation,
                }
                name, parent = f"generate_content {self.model}", set_span_in_context(self.query)
                self.turn = self.tracer.start_span(name, parent, attributes=attributes)
            case events.Replied(_, tokens) if self.turn:
                self.turn.set_attribute("gen_ai.usage.input_tokens", tokens.prompt)
                self.turn.set_attribute("gen_ai.usage.output_tokens", tokens.response + tokens.thought)
                self.turn.end()
                self.turn = None
            case events.Finished(status):
                if self.turn:
                    fail(self.turn, "no_reply")
                    self.turn.end()
                if status != "answered":
                    fail(self.query, status)
