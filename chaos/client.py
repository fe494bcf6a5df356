"""The public API, called as a careful script would: after an outage it sends the same request under the same key."""

import asyncio
import csv
from collections.abc import AsyncIterator
from itertools import count
from typing import Any

import httpx

from chaos.checker.history import History
from chaos.recorder import Recorder

API = "/api/v1"
LIVE = ("queued", "running")
PATIENCE_SECONDS = 180
WAIT_SECONDS = 4
FIRST_TIMEOUT_SECONDS = 3.0
"""Short, to get away from a frozen replica. It grows with each time-out, in case the machine is only slow."""

_CAUSES = {"disk_full": "full_disk", "file_lost": "damage"}
"""The fault that excuses each of these errors, while it lasts."""

_keys = count(1)


class Stuck(Exception):
    """The workload can't go on."""


class Refused(Stuck):
    def __init__(self, what: str, code: str) -> None:
        super().__init__(what)
        self.code = code


class Client:
    def __init__(
        self, http: httpx.AsyncClient, recorder: Recorder, name: str, token: str, id: str = ""
    ) -> None:
        self.name, self.id = name, id
        self._http = http
        self._recorder = recorder
        self._token = token

    async def get(self, path: str, **query: Any) -> Any:
        return await self._call("GET", path, params=query)

    async def items(self, path: str) -> list[Any]:
        page = await self.get(path, limit=100)
        found = list(page["items"])
        while page["next"]:
            page = await self.get(path, limit=100, cursor=page["next"])
            found += page["items"]
        return found

    async def query(self, sql: str, **when: str) -> Any:
        return await self._call("POST", "/query", json={"sql": sql, **when})

    async def download(self, table: str) -> tuple[list[dict[str, str]], str]:
        """Its rows, and its trust."""
        return await self.pull(f"{API}/tables/{table}/download")

    async def pull(self, address: str) -> tuple[list[dict[str, str]], str]:
        response = await self._answer("GET", httpx.URL(address).path)
        return list(csv.DictReader(response.text.splitlines())), response.headers["lastgood-trust"]

    async def write(self, method: str, path: str, body: Any = None, **request: Any) -> Any:
        return await self._call(method, path, f"key-{next(_keys)}", json=body, **request)

    async def start(
        self, method: str, path: str, body: Any = None, *, carries: Any = None, **request: Any
    ) -> Any:
        """Ask for a job. `carries` is the truth about the data that it is to load."""
        sent = self._recorder.now()
        job = await self.write(method, path, body, **request)
        self._recorder.add("accepted", sent=sent, job=job, carries=carries)
        return job

    async def stop(self, job: Any) -> Any:
        self._recorder.add("stop", job_id=job["id"])
        return self._seen(await self.write("POST", f"/jobs/{job['id']}/stop"))

    async def decide(self, job: Any, verb: str) -> Any:
        return self._seen(await self.write("POST", f"/jobs/{job['id']}/{verb}"))

    async def outcome(self, job: Any) -> Any:
        async for _ in self.patiently(f"the job {job['id']} didn't end"):
            if job["status"] not in LIVE:
                break
            job = self._seen(await self.get(f"/jobs/{job['id']}", wait=WAIT_SECONDS))
        return job

    async def patiently(self, complaint: str, pause_seconds: float = 0) -> AsyncIterator[None]:
        """No pace is promised while one fault follows another, so each starts the wait anew."""
        began = self._recorder.now()
        while self._recorder.now() < max(began, self._recorder.last_at.get("fault", 0)) + PATIENCE_SECONDS:
            yield
            await asyncio.sleep(pause_seconds)
        raise Stuck(f"{complaint} in {PATIENCE_SECONDS} s with no new fault")

    async def colleague(self, name: str, password: str) -> "Client":
        sign_in = {"email": f"{name}@example.com", "password": password}
        made = await self.write("POST", "/users", sign_in | {"name": name, "role": "member"})
        token = (await self._call("POST", "/tokens", json=sign_in))["token"]
        return Client(self._http, self._recorder, name, token, made["id"])

    def _seen(self, job: Any) -> Any:
        self._recorder.add("job", job=job)
        return job

    async def _call(self, method: str, path: str, key: str | None = None, **request: Any) -> Any:
        response = await self._answer(method, f"{API}{path}", key, **request)
        return response.json() if response.content else None

    async def _answer(self, method: str, path: str, key: str | None = None, **request: Any) -> httpx.Response:
        headers = {"authorization": f"Bearer {self._token}"} | ({"idempotency-key": key} if key else {})
        seconds = FIRST_TIMEOUT_SECONDS + request.get("params", {}).get("wait", 0)
        async for _ in self.patiently(f"{method} {path} had no answer", 0.3):
            sent = self._recorder.now()
            try:
                response = await self._http.request(method, path, headers=headers, timeout=seconds, **request)
            except httpx.TransportError as error:
                seconds += 2 * isinstance(error, httpx.TimeoutException)
                continue
            if response.is_success:
                break
            self._refused(
                response, sent, f"{method} {path} was answered {response.status_code} {response.text}"
            )
        if "idempotent-replayed" in response.headers:
            self._recorder.add("replayed", key=key)
        return response

    def _refused(self, response: httpx.Response, sent: float, what: str) -> None:
        """The workload sends only valid requests, so the one fair refusal is that something is down, full or damaged."""
        if response.is_client_error:
            raise Refused(what, response.json()["code"])
        cause = next((fault for code, fault in _CAUSES.items() if f'"{code}"' in response.text), "")
        if response.status_code != 503 and not any(
            end >= sent for _, end in History(self._recorder.records).spells(cause)
        ):
            self._recorder.add("mishap", what=what)
