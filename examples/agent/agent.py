#!/usr/bin/env python3
"""Keeps guests on several switches in one network, through restarts and other writers' changes.

usage: agent.py DESIRED.json
"""

import contextlib
import json
import logging
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from flowtier import Error, Switch, match, output, v1

KINDS = [v1.ENTITY_KIND_PORT, v1.ENTITY_KIND_RULE]
VXLAN_KEY = 1
BROADCAST = "01:00:00:00:00:00"


@dataclass(frozen=True)
class Host:
    api: str
    address: str
    guests: dict[str, str]  # Their MAC addresses, by name.


def entities(name: str, hosts: dict[str, Host]) -> Iterator[v1.Port | v1.Rule]:
    """All that one switch should have."""
    guests = hosts[name].guests
    tunnels = {f"to-{other}": host for other, host in hosts.items() if other != name}
    for guest, mac in guests.items():
        yield v1.Port(name=guest, internal=v1.Port.Internal())
        yield v1.Rule(priority=3, match=match(eth_dst=mac), actions=[output(guest)])
    for port, host in tunnels.items():
        tunnel = v1.Port.Tunnel(type=v1.Port.Tunnel.TYPE_VXLAN, remote=host.address, key=VXLAN_KEY)
        yield v1.Port(name=port, tunnel=tunnel)
        for mac in host.guests.values():
            yield v1.Rule(priority=3, match=match(eth_dst=mac), actions=[output(port)])
        # Its sender has given every other host a copy already.
        from_afar = match(in_port=port, eth_dst=(BROADCAST, BROADCAST))
        yield v1.Rule(priority=2, match=from_afar, actions=map(output, guests))
    flood = v1.Action(flood=v1.Action.Flood())
    yield v1.Rule(priority=1, match=match(eth_dst=(BROADCAST, BROADCAST)), actions=[flood])


def keep(name: str, switch: Switch, desired: list[v1.Port | v1.Rule]) -> None:
    """A watch begins with a marker, and fails when the daemon stops. So each start of the daemon
    brings an event, as does each change, and one answer suits them all."""
    while True:
        try:
            with contextlib.closing(switch.watch(snapshot=False)) as replies:
                for _ in (reply for reply in replies if reply.events):
                    done = switch.reconcile(desired, KINDS)
                    if done.added or done.changed or done.removed:
                        counts = done.added, done.changed, done.removed
                        logging.info("%s: %d added, %d changed, %d removed", name, *counts)
        except Error as error:
            logging.warning("%s: %s", name, error.reason or error.code.name)
            time.sleep(1)


def main(path: str) -> None:
    logging.basicConfig(level=logging.INFO, format="agent: %(message)s")
    with open(path) as file:
        hosts = {name: Host(**fields) for name, fields in json.load(file).items()}
    plans = {name: list(entities(name, hosts)) for name in hosts}
    for name, plan in plans.items():
        threading.Thread(target=keep, args=(name, Switch("agent", hosts[name].api), plan)).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
