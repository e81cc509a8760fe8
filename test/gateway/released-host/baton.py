"""A small client of Baton's gateway, on the standard library alone."""

import http.client
import json
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid

ATTEMPTS = 8
TRY_AGAIN = {429, 502, 503, 504}


class BatonError(Exception):
    """A refusal. `problem` has its facts, such as `holder`."""

    def __init__(self, problem):
        super().__init__(f"{problem['code']}: {problem['detail']}")
        self.code = problem["code"]
        self.problem = problem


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
                if error.code not in TRY_AGAIN or attempt == ATTEMPTS:
                    if error.headers.get_content_type() != "application/problem+json":
                        raise
                    raise BatonError(json.load(error)) from None
            except (OSError, http.client.HTTPException):
                if attempt == ATTEMPTS:
                    raise
            time.sleep(min(0.05 * 2**attempt, 2))

    def claim(self, host, pool, ttl_ms=15_000, wait_ms=30_000):
        """Waits for a session that is offered to the pool or to this host. None when none came."""
        grant = self.call("POST", "claims", {"host": host, "pool": pool, "ttlMs": ttl_ms, "waitMs": wait_ms})
        return grant and Lease(self, grant, ttl_ms)


class Lease:
    """Inside a `with` block it renews itself. Leaving the block releases it."""

    def __init__(self, gateway, grant, ttl_ms):
        self.session = grant["session"]
        self.offer = grant["offer"]
        self._gateway = gateway
        self._token = grant["lease"]
        self._ttl_ms = ttl_ms
        self._ended = threading.Event()

    def __enter__(self):
        threading.Thread(target=self._renew, daemon=True).start()
        return self

    def __exit__(self, failure, *_):
        self._ended.set()
        # Work that was interrupted goes back to the pool at once. After an error the lease is left to expire,
        # which counts as a crash, so that a session that always fails is marked failed in the end.
        if failure is None or not issubclass(failure, Exception):
            self._call("DELETE", "lease", query={"requeue": "true" if failure else "false"})

    def messages(self, format="anthropic"):
        return self._call("GET", "messages", query={"format": format})["messages"]

    def pending_input(self):
        page = self._call("GET", "input")
        self._token = page["lease"]
        return page["records"]

    def append(self, *events, **options):
        """Appends one batch. The options are `ack`, `values` and `unset`."""
        stored = self._call("POST", "events", {"events": events, **options})
        self._token = stored["lease"]
        return stored

    def handoff(self, to, note=""):
        return self._call("POST", "handoff", {"to": to, "note": note})

    def _renew(self):
        while not self._ended.wait(self._ttl_ms / 3_000):
            try:
                self._call("POST", "lease/renew")
            except BatonError as error:
                if error.code in ("LEASE_LOST", "NOT_FOUND"):
                    return  # The next write is refused for the same reason.
            except (OSError, http.client.HTTPException):
                pass

    def _call(self, method, path, body=None, query=None):
        query = {"id": self.session, **(query or {})}
        return self._gateway.call(method, f"sessions/-/{path}", body, query, self._token)
