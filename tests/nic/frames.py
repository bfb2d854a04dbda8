"""Builds frames, computing each checksum whole, as a check on the NIC's incremental ones."""

import ipaddress
import struct

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
FIRST_FRAGMENT, LATER_FRAGMENT = 0x2000, 0x0001
SYN, ACK = 0x02, 0x10


def checksum(data):
    return -int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF


def with_checksum(data, offset, value):
    return data[:offset] + struct.pack("!H", value) + data[offset + 2:]


def transport(proto, addresses, sport=1000, dport=80, flags=ACK, icmp_type=8, check=None,
              payload=b"some payload"):
    if proto == TCP:
        header, offset = struct.pack("!HH8xBB6x", sport, dport, 5 << 4, flags), 16
    elif proto == UDP:
        header, offset = struct.pack("!HHH2x", sport, dport, 8 + len(payload)), 6
    else:
        header, offset = struct.pack("!B7x", icmp_type), 2
    data = header + payload
    pseudo = b"" if proto == ICMP else addresses + struct.pack("!HH", proto, len(data))
    if check is None:
        check = checksum(pseudo + data) or (0xFFFF if proto == UDP else 0)
    return with_checksum(data, offset, check)


def ethernet(ethertype, payload, mac="02:00:00:00:00:02", tags=()):
    """`mac` is the destination, and `tags` holds (TPID, TCI) pairs, outermost first."""
    header = bytes.fromhex(mac.replace(":", "") + "020000000001")
    header += b"".join(struct.pack("!HH", *tag) for tag in tags)
    return header + struct.pack("!H", ethertype) + payload


def ip(proto=UDP, src="10.0.0.1", dst="10.0.0.2", tos=0, ttl=64, fragment=0, body=None,
       mac="02:00:00:00:00:02", tags=(), **fields):
    """An IPv4 or IPv6 frame. Its `body` is by default a transport header with these `fields`."""
    addresses = ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed
    body = body or transport(proto, addresses, **fields)
    if ":" in src:
        header = struct.pack("!IHBB", 6 << 28 | tos << 20, len(body), proto, ttl) + addresses
        return ethernet(0x86DD, header + body, mac, tags)
    header = struct.pack("!BBH2xHBB2x", 0x45, tos, 20 + len(body), fragment, ttl, proto) + addresses
    return ethernet(0x0800, with_checksum(header, 10, checksum(header)) + body, mac, tags)


def tunnelled(inner, kind="vxlan", key=7, **fields):
    """`inner` in VXLAN or Geneve, with `fields` for the outer frame."""
    first_word, port = {"vxlan": (0x08000000, 4789), "geneve": (0x6558, 6081)}[kind]
    return ip(UDP, dport=port, payload=struct.pack("!II", first_word, key << 8) + inner, **fields)


def ip6(proto=UDP, src="fd00::1", dst="fd00::2", **fields):
    return ip(proto, src, dst, **fields)
