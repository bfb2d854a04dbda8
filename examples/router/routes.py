#!/usr/bin/env python3
"""Makes up a routing table, and writes three files into a directory: `rules`, the `probes` for
probe.py, and what it should then print, as `expected`.

usage: routes.py DIRECTORY
"""

import pathlib
import random
import socket
import sys

ROUTES = 750_000
PROBES = 2_000
NEXT_HOPS = 16
CLIENT = "10.0.0.1"
OWN_MAC = "02:00:00:00:00:fe"

# Of 100,000 routes, how many have each length. The shape is that of the Internet's table.
LENGTHS = dict(enumerate([2, 2, 4, 10, 30, 60, 120, 210, 1400, 870, 1450, 2650, 4600, 5400, 11600,
                          10200, 61392], start=8))

Routes = dict[tuple[int, int], int]  # From a network and its length to a next hop.


def dotted(address: int) -> str:
    return socket.inet_ntoa(address.to_bytes(4, "big"))


def network(address: int, length: int) -> tuple[int, int]:
    return address >> 32 - length << 32 - length, length


def unicast(dice: random.Random) -> int:
    return dice.randrange(11 << 24, 224 << 24)


def port(hop: int) -> str:
    return ("east", "west")[hop % 2]


def mac(hop: int) -> str:
    return f"02:00:00:00:01:{hop:02x}"


def make_routes(dice: random.Random) -> Routes:
    routes: Routes = {}
    while missing := ROUTES - len(routes):
        for length in dice.choices(list(LENGTHS), list(LENGTHS.values()), k=missing):
            routes[network(unicast(dice), length)] = dice.randrange(NEXT_HOPS)
    return routes


def look_up(routes: Routes, address: int) -> int | None:
    networks = (network(address, length) for length in reversed(LENGTHS))
    return next((routes[key] for key in networks if key in routes), None)


def main(directory: pathlib.Path) -> None:
    dice = random.Random(1)
    routes = make_routes(dice)
    (directory / "rules").write_text("".join(
        f"table=1,priority={length},ip,nw_dst={dotted(address)}/{length}"
        f" actions=dec_ttl,mod_dl_src:{OWN_MAC},mod_dl_dst:{mac(hop)},output:{port(hop)}\n"
        for (address, length), hop in routes.items()))

    probes = [unicast(dice) for _ in range(PROBES)]
    (directory / "probes").write_text("".join(f"{CLIENT} {dotted(to)}\n" for to in probes))
    (directory / "expected").write_text("".join(sorted(
        f"{CLIENT} > {dotted(to)} on {port(hop)} for {mac(hop)} with TTL 63\n"
        for to in probes if (hop := look_up(routes, to)) is not None)))


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
