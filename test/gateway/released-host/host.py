"""A host on the routes of the first release: it answers a session's input, and hands back one that was handed to it."""

import os
import socket
import sys

from baton import BatonError, Gateway


def reply_to(messages):
    """Stands where a call to a model would."""
    return {"type": "llm_response", "content": f"Python has read {len(messages)} message(s)."}


def work(lease):
    if lease.offer["reason"] == "handoff":
        lease.append(reply_to(lease.messages()))
    while pending := lease.pending_input():
        # The reply and the acknowledgement are one batch, so a crash can neither lose nor repeat a turn.
        lease.append(reply_to(lease.messages()), ack=pending[-1]["seq"])
    if lease.offer["reason"] == "handoff" and "fromHost" in lease.offer:
        lease.handoff({"host": lease.offer["fromHost"]}, note="done in Python")


def main():
    token = os.environ.get("BATON_TOKEN") or sys.exit("Set BATON_TOKEN: `baton token create --scope write` makes one.")
    gateway = Gateway(os.environ.get("BATON_URL", "http://127.0.0.1:7300"), token)
    host = f"python-{socket.gethostname()}-{os.getpid()}"
    while True:
        if lease := gateway.claim(host, pool="python"):
            try:
                with lease:
                    work(lease)
            except BatonError as error:
                print(f"{lease.session!r}: {error}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        pass
