"""OpenTelemetry spans, joined by a W3C `traceparent` that travels with each request, job and event."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

_W3C = TraceContextTextMapPropagator()


class Tracer:
    """One for each service, even when they share a process. With no endpoint it does nothing."""

    def __init__(self, service: str = "", endpoint: str | None = None) -> None:
        self._provider = _exporting(service, endpoint) if endpoint else None
        self._tracer = self._provider.get_tracer("lastgood") if self._provider else None

    @contextmanager
    def span(
        self, name: str, parent: str | None, ids: Mapping[str, str], kind: SpanKind = SpanKind.CONSUMER
    ) -> Iterator[Span]:
        """Starts a new trace if `parent` is missing or malformed."""
        if self._tracer is None:
            yield trace.INVALID_SPAN
            return
        context = _W3C.extract({"traceparent": parent or ""}, Context())
        attributes = {f"lastgood.{key}": value for key, value in ids.items()}
        # An exception's message can quote a row, so the SDK may not record it.
        with self._tracer.start_as_current_span(
            name, context, kind, attributes, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                yield span
            except Exception as error:
                mark_failed(type(error).__name__)
                raise

    def close(self) -> None:
        """Blocks while the last spans are sent."""
        if self._provider:
            self._provider.shutdown()


def traceparent() -> str | None:
    """Names the current span, for whatever work follows from it."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    return carrier.get("traceparent")


def mark_failed(code: str) -> None:
    span = trace.get_current_span()
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)


def _exporting(service: str, endpoint: str) -> "TracerProvider":
    # Imported here, so that a start without tracing never pays for them.
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(
        resource=Resource.create({"service.name": f"lastgood-{service}"}), shutdown_on_exit=False
    )
    exporter = OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces", timeout=2)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider
