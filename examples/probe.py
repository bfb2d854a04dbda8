#!/usr/bin/env python3
"""Sends a ping for each line `SOURCE DESTINATION` of standard input, and prints the pings and
replies that arrive on any device of the namespace.

usage: probe.py DEVICE MAC [flood]

Unless it floods, it keeps a pace that the userspace path can follow too.
"""

import select
import socket
import struct
import sys
import time
from collections.abc import Iterator

ETH_P_IP = 0x0800
SO_RCVBUFFORCE = 33
ECHO_REQUEST = bytes.fromhex("0800f7ff00000000")
SILENCE_SECONDS = 2


def ping(source: str, destination: str) -> bytes:
    header = struct.pack("!BxHxxxxBBxx4s4s", 0x45, 20 + len(ECHO_REQUEST), 64, socket.IPPROTO_ICMP,
                         socket.inet_aton(source), socket.inet_aton(destination))
    checksum = -int.from_bytes(header, "big") % 0xFFFF
    return header[:10] + checksum.to_bytes(2, "big") + header[12:] + ECHO_REQUEST


def arrivals(wire: socket.socket, patience: float) -> Iterator[str]:
    """Until there has been no ping or reply for so many seconds."""
    last = time.monotonic()
    while select.select([wire], [], [], max(0, last + patience - time.monotonic()))[0]:
        frame, (device, *_) = wire.recvfrom(100)
        if frame[23] == socket.IPPROTO_ICMP:
            last = time.monotonic()
            yield (f"{socket.inet_ntoa(frame[26:30])} > {socket.inet_ntoa(frame[30:34])}"
                   f" on {device} for {frame[:6].hex(':')} with TTL {frame[22]}")
        elif time.monotonic() > last + patience:
            return


def main(device: str, mac: str, pace: str = "") -> None:
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_IP))
    wire.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    ethernet = bytes.fromhex(mac.replace(":", "") + "020000000001") + ETH_P_IP.to_bytes(2, "big")
    seen: list[str] = []
    for number, line in enumerate(sys.stdin):
        wire.sendto(ethernet + ping(*line.split()), (device, ETH_P_IP))
        if pace != "flood" and number % 20 == 0:
            seen += arrivals(wire, 0.005)
    seen += arrivals(wire, SILENCE_SECONDS)
    sys.stdout.writelines(f"{line}\n" for line in sorted(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
