"""The webhook channel: one signed POST, by the Standard Webhooks specification."""

import asyncio
import socket
import ssl
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

import httpcore
import httpx
from standardwebhooks import Webhook as Signer

from lastgood.assets.context import Context
from lastgood.chassis.clock import system_clock
from lastgood.chassis.numbers import written
from lastgood.notify.delivery.addresses import Guard, PrivateAddress
from lastgood.notify.delivery.models import Accepted, Claimed, Outcome, Refused, Skipped
from lastgood.notify.phrases import one_line
from lastgood.notify.storage import webhooks

_GONE = 410


class Poster:
    """httpcore follows no redirect, reads no proxy setting and logs no address."""

    def __init__(self, guard: Guard, seconds: float) -> None:
        self._guard = guard
        self._seconds = seconds

    async def post(self, address: str, headers: dict[str, str], body: str) -> Accepted | Refused:
        """The answer's body is never read, so it can be neither too large nor too slow."""
        url = httpx.URL(address)
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        sent = {
            "host": url.netloc.decode(),
            "content-type": "application/json",
            "user-agent": "Lastgood",
        } | headers
        try:
            async with (
                asyncio.timeout(self._seconds),
                httpcore.AsyncConnectionPool(self._tls, network_backend=self._guard) as pool,
                pool.stream("POST", target, headers=list(sent.items()), content=body.encode()) as response,
            ):
                return _outcome(response)
        except PrivateAddress as refusal:
            return Refused(str(refusal), final=True)
        except (TimeoutError, httpcore.TimeoutException):
            return Refused(f"No answer came within {written(self._seconds)} s.")
        except socket.gaierror:
            return Refused(f"The name {url.host} could not be resolved.")
        except httpcore.ProtocolError:
            return Refused("The connection ended without an HTTP answer.")
        except (httpcore.NetworkError, OSError) as error:
            return Refused(f"The connection failed: {one_line(str(error))[:200] or 'it was cut off'}")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


class Posts:
    def __init__(self, context: Context, guard: Guard) -> None:
        self._context = context
        self._poster = Poster(guard, context.settings.delivery_seconds)

    async def send(self, delivery: Claimed) -> Outcome:
        assert delivery.body
        async with self._context.db.read() as db:
            webhook = await db.first(webhooks.select().filter_by(id=delivery.recipient_id))
        if webhook is None:
            return Skipped("The webhook was deleted.")
        if not webhook.enabled:
            return Skipped("The webhook was switched off.")
        unseal = self._context.keys.unseal
        secrets = [unseal(webhook.sealed_secret)]
        if webhook.old_secret_until and self._context.clock() < webhook.old_secret_until:
            secrets.append(unseal(webhook.sealed_old_secret))
        # The receiver compares this time with its own, to refuse replays.
        headers = signed(delivery.id, delivery.body, secrets, system_clock())
        return await self._poster.post(unseal(webhook.sealed_url), headers, delivery.body)


def signed(message_id: str, body: str, secrets: Sequence[str], now: datetime) -> dict[str, str]:
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Signer(secret).sign(message_id, now, body) for secret in secrets),
    }


def _outcome(response: httpcore.Response) -> Accepted | Refused:
    answered = f"It answered {response.status} {httpx.codes.get_reason_phrase(response.status)}".strip()
    if httpx.codes.is_success(response.status):
        return Accepted(f"{answered}.")
    if httpx.codes.is_redirect(response.status):
        return Refused(f"{answered}. Redirects aren't followed: give the webhook the final address.")
    asked = httpx.Headers(response.headers).get("retry-after", "")
    seconds = float(asked) if asked.isdecimal() else 0
    return Refused(f"{answered}.", final=response.status == _GONE, retry_after_seconds=seconds)
