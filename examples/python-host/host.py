"""A durable agent for the pool `python`: it puts an order on hold, asks a person, and refunds it.

    BATON_TOKEN=$(baton token create --scope write) python3 examples/python-host/host.py

Kill it while it waits for the answer, or between two steps, and start it again: no step runs twice.
"""

import os
import socket
import sys

from baton import Gateway


def shop(action, order, idempotency_key):
    """Stands where a call to another service would."""
    print(action, order, idempotency_key, flush=True)
    return {"order": order, "amount": 42}


def handle(turn):
    order = turn.input["content"]
    held = turn.step("hold", lambda key: shop("hold", order, key))
    if turn.ask("approve", f"Refund {held['amount']} for {order}?", choices=["yes", "no"]) != "yes":
        return [{"type": "llm_response", "content": "The refund was declined."}]
    turn.step("refund", lambda key: shop("refund", order, key))
    turn.step("notify", lambda key: shop("notify", order, key))
    return [{"type": "llm_response", "content": f"Refunded {held['amount']}."}]


if __name__ == "__main__":
    token = os.environ.get("BATON_TOKEN") or sys.exit("Set BATON_TOKEN: `baton token create --scope write` makes one.")
    gateway = Gateway(os.environ.get("BATON_URL", "http://127.0.0.1:7300"), token)
    host = f"python-{socket.gethostname()}-{os.getpid()}"
    try:
        gateway.agent(handle, host, pool="python", ttl_ms=int(os.environ.get("BATON_TTL_MS", 15_000)))
    except KeyboardInterrupt:
        pass
