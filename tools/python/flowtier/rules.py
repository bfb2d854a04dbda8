"""Short ways to write the commonest parts of a rule."""

import enum
import ipaddress
import re

from flowtier import v1

# A number, a port's name, an address or a prefix; or a value and its mask.
FieldValue = int | str | tuple[int | str, int | str]


class CtState(enum.IntFlag):
    """The bits of `ct_state`."""

    NEW = 0x01
    EST = 0x02
    REL = 0x04
    RPL = 0x08
    INV = 0x10
    TRK = 0x20
    SNAT = 0x40
    DNAT = 0x80


_MAC = "a MAC address"
_IPV4 = "an IPv4 address"
_IPV6 = "an IPv6 address"

# The text that each field takes besides numbers. The daemon sees only bits, so it cannot check.
_ADDRESS_FIELDS = {
    _MAC: "eth_src eth_dst arp_sha arp_tha nd_sll nd_tll".split(),
    _IPV4: "ipv4_src ipv4_dst arp_spa arp_tpa tun_src tun_dst ct_nw_src ct_nw_dst".split(),
    _IPV6: "ipv6_src ipv6_dst nd_target tun_ipv6_src tun_ipv6_dst ct_ipv6_src ct_ipv6_dst".split(),
}
# These hold whatever a pipeline puts there, so they take any address.
_STORAGE_FIELDS = ("reg", "xreg", "xxreg", "metadata", "ct_mark", "ct_label", "tun_id")
# Rule text's names, where they are not the API's.
_ALIASES = {
    **{f"dl_{part}": f"eth_{part}" for part in ("src", "dst", "type")},
    **{f"{layer}_{part}": f"ipv4_{part}" for layer in ("nw", "ip") for part in ("src", "dst")},
    **{f"nw_{part}": f"ip_{part}" for part in ("proto", "ecn", "ttl", "frag")},
    "tunnel_id": "tun_id",
}
_NUMBER = re.compile(r"0|[1-9][0-9]*|0x[0-9a-f]+", re.IGNORECASE)


def _address(text: str) -> tuple[str, int] | None:
    """Its kind and its value."""
    if re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", text, re.IGNORECASE):
        return _MAC, int(text.replace(":", ""), 16)
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return _IPV4 if address.version == 4 else _IPV6, int(address)


def _number(name: str, value: int | str) -> int:
    if isinstance(value, int):
        return value
    wanted = next((kind for kind, names in _ADDRESS_FIELDS.items() if name in names), "a number")
    if wanted == "a number" and _NUMBER.fullmatch(value):
        return int(value, 0)
    address = _address(value)
    if address is None or (address[0] != wanted and not name.startswith(_STORAGE_FIELDS)):
        raise ValueError(f"{name} cannot be {value!r}: it takes {wanted}")
    return address[1]


def _value(number: int) -> v1.Value:
    return v1.Value(number=number) if number < 1 << 64 else v1.Value(bytes=number.to_bytes(16))


def _bits(name: str, value: FieldValue) -> v1.FieldBits:
    name = _ALIASES.get(name.lower(), name.lower())
    field = v1.FieldRef(field=v1.Field.Value(f"FIELD_{name.upper()}"))
    if isinstance(value, str):
        if field.field == v1.FIELD_IN_PORT:
            return v1.FieldBits(field=field, value=v1.Value(port_name=value))
        start, slash, mask_text = value.partition("/")
        if slash:
            number = _number(name, start)
            is_prefix = name not in _ADDRESS_FIELDS[_MAC] and not _NUMBER.fullmatch(start)
            value = number, int(ipaddress.ip_network(value).netmask) if is_prefix else mask_text
    if not isinstance(value, tuple):
        return v1.FieldBits(field=field, value=_value(_number(name, value)))
    bits, mask = (_value(_number(name, part)) for part in value)
    return v1.FieldBits(field=field, value=bits, mask=mask)


def match(**fields: FieldValue) -> v1.Match:
    """As in `match(in_port="vm1", eth_type=0x800, ipv4_dst="10.0.0.0/24")`.

    The names are those of `v1.Field`, or rule text's. The switch checks ranges and prerequisites.
    """
    return v1.Match(fields=[_bits(name, value) for name, value in fields.items()])


def set_field(name: str, value: FieldValue) -> v1.Action:
    return v1.Action(set_field=v1.Action.SetField(bits=_bits(name, value)))


def output(port: int | str) -> v1.Action:
    target = v1.PortRef(number=port) if isinstance(port, int) else v1.PortRef(name=port)
    return v1.Action(output=v1.Action.Output(port=target))


def goto_table(table: int) -> v1.Action:
    return v1.Action(goto_table=v1.Action.GotoTable(table=table))
