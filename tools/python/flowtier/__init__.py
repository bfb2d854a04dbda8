"""A client of the flowtier virtual switch. The API's own messages are in `flowtier.v1`."""

from flowtier import v1
from flowtier.client import DEFAULT_ADDRESS, Error, Switch
from flowtier.rules import CtState, goto_table, match, output, set_field

__all__ = [
    "DEFAULT_ADDRESS",
    "CtState",
    "Error",
    "Switch",
    "goto_table",
    "match",
    "output",
    "set_field",
    "v1",
]
