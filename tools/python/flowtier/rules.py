"""Short ways to write the commonest parts of a rule."""

import ipaddress
import re

from flowtier import v1

# A number, a port's name, an address or a prefix; or a value and its mask.
FieldValue = int | str | tuple[int | str, int | str]


def _number(value: int | str) -> int:
    if isinstance(value, int):
        return value
    if re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", value, re.IGNORECASE):
        return int(value.replace(":", ""), 16)
    return int(ipaddress.ip_address(value))


def _value(number: int) -> v1.Value:
    return v1.Value(number=number) if number < 1 << 64 else v1.Value(bytes=number.to_bytes(16))


def _bits(name: str, value: FieldValue) -> v1.FieldBits:
    field = v1.FieldRef(field=v1.Field.Value(f"FIELD_{name.upper()}"))
    if isinstance(value, str):
        if field.field == v1.FIELD_IN_PORT:
            return v1.FieldBits(field=field, value=v1.Value(port_name=value))
        if ("ipv6" in name) != (":" in value) and name.startswith("ipv"):
            raise ValueError(f"{name} cannot be {value}")
        if "/" in value:
            prefix = ipaddress.ip_network(value)
            value = int(prefix.network_address), int(prefix.netmask)
    if not isinstance(value, tuple):
        return v1.FieldBits(field=field, value=_value(_number(value)))
    bits, mask = (_value(_number(part)) for part in value)
    return v1.FieldBits(field=field, value=bits, mask=mask)


def match(**fields: FieldValue) -> v1.Match:
    """As in `match(in_port="vm1", eth_type=0x800, ipv4_dst="10.0.0.0/24")`.

    The names are those of `v1.Field`. The switch checks ranges and prerequisites.
    """
    return v1.Match(fields=[_bits(name, value) for name, value in fields.items()])


def set_field(name: str, value: FieldValue) -> v1.Action:
    return v1.Action(set_field=v1.Action.SetField(bits=_bits(name, value)))


def output(port: int | str) -> v1.Action:
    target = v1.PortRef(number=port) if isinstance(port, int) else v1.PortRef(name=port)
    return v1.Action(output=v1.Action.Output(port=target))


def goto_table(table: int) -> v1.Action:
    return v1.Action(goto_table=v1.Action.GotoTable(table=table))
