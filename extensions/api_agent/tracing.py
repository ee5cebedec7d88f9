"""OpenTelemetry spans. They hold names, counts and times: no arguments or data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import NoOpTracer, Span, StatusCode, Tracer

from extensions.common.model_wrapper import Request, Response, Wrapper
from runtime import VERSION
from runtime.models.base import Model
from runtime.models.responses import tokens_in
from runtime.runs.setup import Setup
from runtime.tools import Result, Tool

SERVICE = "agent-smith-api"
EXPORT_TIMEOUT = 2  # seconds; a collector that is down must not delay our exit
SUBJECTS = {"execute_tool": "tool.name", "invoke_agent": "agent.name", "generate_content": "request.model"}


class Tracing:
    """This has its own provider, because the global one belongs to the program that imports us."""

    def __init__(self, endpoint: str) -> None:
        self.tracer: Tracer = NoOpTracer()
        self._provider = None
        if endpoint:
            address = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
            self._provider = TracerProvider(resource=Resource.create({"service.name": SERVICE}))
            exporter = OTLPSpanExporter(address, timeout=EXPORT_TIMEOUT)
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
            self.tracer = self._provider.get_tracer(SERVICE, VERSION)

    def close(self) -> None:
        if self._provider:
            self._provider.shutdown()

    @contextmanager
    def span(self, operation: str, name: str) -> Iterator[Span]:
        """An error's message may quote the API's data, so only its kind is recorded."""
        with self.tracer.start_as_current_span(
            f"{operation} {name}",
            attributes={"gen_ai.operation.name": operation, f"gen_ai.{SUBJECTS[operation]}": name},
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

    def traced_model(self, setup: Setup, conversation: str) -> Model:
        """Return the setup's model, with a span around each request."""

        def send(request: Request) -> Response:
            with self.span("generate_content", setup.model_name) as span:
                span.set_attribute("gen_ai.provider.name", "openai" if setup.base_url else "gcp.gemini")
                span.set_attribute("agent_smith.conversation", conversation)
                tokens = tokens_in(response := request.send_to(setup.model))
                span.set_attribute("gen_ai.usage.input_tokens", tokens.prompt)
                span.set_attribute("gen_ai.usage.output_tokens", tokens.response + tokens.thought)
                return response

        return Wrapper(setup.model.name, send)


def fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
