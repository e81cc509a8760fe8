"""A small client of Baton's gateway, on the standard library alone."""

import contextlib
import http.client
import json
import sys
import threading
import time
import traceback
import urllib.error
import urllib.parse
import urllib.request
import uuid

ATTEMPTS = 15  # Their pauses outlast a lease.
TRY_AGAIN = {429, 502, 503, 504, 507}


class BatonError(Exception):
    """A refusal. `problem` has its facts, such as `holder`."""

    def __init__(self, problem):
        super().__init__(f"{problem['code']}: {problem['detail']}")
        self.code = problem["code"]
        self.problem = problem


class StepFailed(Exception):
    """A step's last failure. It is raised again each time the handler runs."""

    def __init__(self, error):
        super().__init__(error["message"])
        self.error = error


class Released(BaseException):
    """The turn waits, or was handed off. Like `KeyboardInterrupt`, it passes through `except Exception`."""


def describe(error):
    """An exception as the gateway takes it. One may have `final = True`, so that nothing is tried again."""
    if isinstance(error, StepFailed):
        return error.error
    if isinstance(error, BatonError):
        return {"name": "BatonError", "code": error.code, "message": error.problem["detail"]}
    return {"name": type(error).__name__, "message": str(error), "final": getattr(error, "final", False)}


class Gateway:
    def __init__(self, url, token):
        self.url = url.rstrip("/")
        self.token = token

    def call(self, method, path, body=None, query=None, lease=None):
        """Makes one request. Every attempt has the same key, so a write takes effect once."""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Idempotency-Key": str(uuid.uuid4()),
        }
        if lease:
            headers["Baton-Lease"] = lease
        url = f"{self.url}/v1/{path}?{urllib.parse.urlencode(query or {})}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, data, headers, method=method)
        for attempt in range(1, ATTEMPTS + 1):
            try:
                with urllib.request.urlopen(request, timeout=75) as response:
                    return None if response.status == 204 else json.load(response)
            except urllib.error.HTTPError as error:
                if error.code not in TRY_AGAIN:
                    if error.headers.get_content_type() != "application/problem+json":
                        raise
                    raise BatonError(json.load(error)) from None
                trouble = error
            except (OSError, http.client.HTTPException) as error:
                trouble = error
            time.sleep(min(0.05 * 2**attempt, 2))
        raise BatonError({"code": "UNAVAILABLE", "detail": f"The gateway cannot be used: {trouble}"})

    def agent(self, handler, host, pool, ttl_ms=15_000):
        """Runs each input of a pool's sessions as a turn, one at a time and for ever."""
        while True:
            try:
                claim = self.call("POST", "attempts", {"host": host, "pool": pool, "ttlMs": ttl_ms, "waitMs": 30_000})
                if claim:
                    Turn(self, claim).run(handler, ttl_ms)
            except BatonError as error:
                if error.code not in ("LEASE_LOST", "NOT_FOUND", "SESSION_LOCKED", "UNAVAILABLE"):
                    raise
                print(error, file=sys.stderr)


class Turn:
    """One attempt at a turn. The handler runs from its top each time, and a call that has a result gives it back."""

    def __init__(self, gateway, claim):
        self.session, self.id = claim["session"], claim["turn"]
        self.input, self.attempt = claim["input"], claim["attempt"]
        self.stopped = threading.Event()  # For a long step to look at.
        self._gateway, self._lease = gateway, claim["lease"]

    def messages(self, format="anthropic"):
        return self._request("GET", "messages", query={"format": format})["messages"]

    def step(self, key, fn, **options):
        """Runs `fn(idempotency_key)` once in this turn. The options are `repeatable` and `retry`."""
        return self.call("step", key, fn, **options)

    def ask(self, key, prompt, **options):
        """Waits for a person's answer, with no process. The options are `choices`, `data` and `timeoutMs`."""
        return self.call("ask", key, prompt=prompt, **options)

    def call(self, kind, key, fn=None, **fields):
        """Any step or wait: also `model`, `tool`, `append`, `sleep`, `waitFor`, `delegate` and `handoff`."""
        answer = self._request("POST", "calls", {"kind": kind, "key": key, **fields})
        if answer["status"] == "run":
            try:
                result = fn(answer["idempotencyKey"])
            except Exception as error:
                answer = self._request("POST", "calls/fail", {"ticket": answer["ticket"], "error": describe(error)})
            else:
                answer = self._request("POST", "calls/finish", {"ticket": answer["ticket"], "result": result})
        if answer["status"] == "finished":
            return answer.get("result")
        if answer["status"] == "failed":
            raise StepFailed(answer["error"])
        if answer["status"] == "waiting":
            self._request("POST", "suspend", {"tickets": [answer["ticket"]]})
        raise Released

    def run(self, handler, ttl_ms):
        ended = threading.Event()
        threading.Thread(target=self._renew, args=(ended, ttl_ms), daemon=True).start()
        try:
            self._request("POST", "finish", {"reply": handler(self) or []})
        except Released:
            pass
        except Exception as error:
            traceback.print_exc()
            self._request("POST", "fail", {"error": describe(error)})
        finally:
            ended.set()

    def _renew(self, ended, ttl_ms):
        while not ended.wait(ttl_ms / 3_000):
            # The handler's next call is refused for the same reason.
            with contextlib.suppress(BatonError):
                if self._request("POST", "renew")["stopped"]:
                    self.stopped.set()

    def _request(self, method, path, body=None, query=None):
        query = {"id": self.session, **(query or {})}
        answer = self._gateway.call(method, f"sessions/-/attempt/{path}", body, query, self._lease)
        if answer and "lease" in answer:
            self._lease = answer["lease"]
        return answer
