"""Reads and checks the JSON description of hosts, tenants and containers."""

import dataclasses
import json
import re
from ipaddress import IPv4Address
from typing import Any

MAX_KEY = 2**24 - 1
TUNNEL = "overlay"  # The one port name that no container may have.


class Wrong(Exception):
    """Names the entry that is wrong, and why."""


@dataclasses.dataclass(frozen=True)
class Container:
    name: str
    key: int  # Its tenant's.
    host: str
    address: IPv4Address


@dataclasses.dataclass(frozen=True)
class Description:
    hosts: dict[str, IPv4Address]
    containers: list[Container]


class Pairs(list[tuple[str, Any]]):
    """A JSON object as written. A dict would lose one of two entries with the same name."""


def entries(value: Any, where: str, fields: set[str] | None = None) -> dict[str, Any]:
    """An object's entries, which must be exactly `fields` if those are given."""
    if not isinstance(value, Pairs):
        raise Wrong(f"{where}: expected an object")
    found: dict[str, Any] = {}
    for name, entry in value:
        if name in found:
            raise Wrong(f"{where}: '{name}' is there twice")
        if fields and name not in fields:
            raise Wrong(f"{where}: '{name}' is unknown")
        found[name] = entry
    if fields and (missing := fields - found.keys()):
        raise Wrong(f"{where}: '{min(missing)}' is missing")
    return found


def unicast(value: Any, where: str) -> IPv4Address:
    try:
        address = IPv4Address(value if isinstance(value, str) else "")
    except ValueError:
        raise Wrong(f"{where}: {json.dumps(value)} is not an IPv4 address") from None
    if address.is_multicast or address.is_unspecified or address.is_loopback or address.is_reserved:
        raise Wrong(f"{where}: {address} is not a unicast address")
    return address


def claim(owners: dict[str, str], what: str, where: str) -> None:
    if owners.setdefault(what, where) != where:
        raise Wrong(f"{where}: {what} is taken by {owners[what]}")


def parse(text: str) -> Description:
    try:
        top = entries(json.loads(text, object_pairs_hook=Pairs), "top level", {"hosts", "tenants"})
    except json.JSONDecodeError as error:
        raise Wrong(f"line {error.lineno}: {error.msg}") from None
    owners = {f"the name {TUNNEL}": "the tunnel port"}
    description = Description({}, [])

    for name, value in entries(top["hosts"], "hosts").items():
        description.hosts[name] = unicast(value, f"hosts.{name}")
        claim(owners, str(description.hosts[name]), f"hosts.{name}")

    for tenant, value in entries(top["tenants"], "tenants").items():
        fields = entries(value, f"tenants.{tenant}", {"key", "containers"})
        key = fields["key"]
        if type(key) is not int or not 1 <= key <= MAX_KEY:
            raise Wrong(f"tenants.{tenant}.key: expected a number from 1 to {MAX_KEY}")
        claim(owners, f"key {key}", f"tenants.{tenant}")

        for name, value in entries(fields["containers"], f"tenants.{tenant}.containers").items():
            where = f"tenants.{tenant}.containers.{name}"
            container = entries(value, where, {"host", "address"})
            if not re.fullmatch(r"[a-z][a-z0-9-]{0,14}", name):
                raise Wrong(f"{where}: a name is a letter and up to 14 letters, digits and dashes")
            if container["host"] not in list(description.hosts):
                raise Wrong(f"{where}.host: there is no host {json.dumps(container['host'])}")
            address = unicast(container["address"], f"{where}.address")
            claim(owners, f"the name {name}", where)
            claim(owners, f"{tenant}'s {address}", where)
            description.containers.append(Container(name, key, container["host"], address))
    return description
