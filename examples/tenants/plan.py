#!/usr/bin/env python3
"""Prints one host's ports and rules for `flowtier state import`, or nothing if any part of the
description is wrong.

usage: plan.py DESCRIPTION HOST
"""

import json
import pathlib
import sys
from collections.abc import Iterator
from ipaddress import IPv4Address

from description import TUNNEL, Description, Wrong, parse

GATEWAY = IPv4Address("169.254.0.1")
TUNNEL_PORT = 1


def mac(address: IPv4Address) -> str:
    return "02:00:" + address.packed.hex(":")


def line(word: str, **entity: object) -> str:
    return f"{word} {json.dumps({'upsert': entity, 'owner': 'tenants'})}"


def state(description: Description, host: str) -> Iterator[str]:
    local = dict(enumerate((c for c in description.containers if c.host == host), TUNNEL_PORT + 1))
    keys = {container.key for container in local.values()}

    yield "flowtier-state 1"
    tunnel = {"type": "TYPE_VXLAN", "local": str(description.hosts[host])}
    yield line("put", port={"name": TUNNEL, "number": TUNNEL_PORT, "tunnel": tunnel})
    for port, container in local.items():
        yield line("put", port={"name": container.name, "number": port, "internal": {}})
    yield line("rules", rule={"bridge": "default"})

    # Table 0 puts the tenant's key in reg0, and answers for the gateway.
    for port, container in local.items():
        yield (f"in_port={port},ip,nw_src={container.address}"
               f" actions=load:{container.key}->reg0[],goto_table:1")
    for name, address in description.hosts.items():
        if name != host:
            yield (f"in_port={TUNNEL_PORT},tun_src={address},ip"
                   " actions=move:tun_id[0..23]->reg0[0..23],goto_table:2")
    yield f"priority=2,in_port={TUNNEL_PORT} actions=drop"
    yield (f"priority=1,arp,arp_op=1,arp_tpa={GATEWAY} actions=move:eth_src[]->eth_dst[],"
           "move:arp_sha[]->arp_tha[],move:arp_spa[]->arp_tpa[],load:2->arp_op[],"
           f"set_field:{mac(GATEWAY)}->eth_src,set_field:{mac(GATEWAY)}->arp_sha,"
           f"set_field:{GATEWAY}->arp_spa,in_port")

    # Table 1 sends to other hosts.
    for container in description.containers:
        if container.host != host and container.key in keys:
            yield (f"table=1,reg0={container.key},ip,nw_dst={container.address}"
                   f" actions=set_tunnel:{container.key},"
                   f"set_field:{description.hosts[container.host]}->tun_dst,output:{TUNNEL_PORT}")
    yield "table=1,priority=0 actions=goto_table:2"

    # Table 2 delivers.
    for port, container in local.items():
        yield (f"table=2,reg0={container.key},ip,nw_dst={container.address} actions=dec_ttl,"
               f"mod_dl_src:{mac(GATEWAY)},mod_dl_dst:{mac(container.address)},output:{port}")
    yield "end"


def main(path: str, host: str) -> None:
    try:
        description = parse(pathlib.Path(path).read_text())
        if host not in description.hosts:
            raise Wrong(f"hosts: '{host}' is missing")
    except (OSError, UnicodeError, Wrong) as error:
        sys.exit(f"{path}: {error}")
    print("\n".join(state(description, host)))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
