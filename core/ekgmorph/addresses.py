"""HOST:PORT."""

import ipaddress
import re

from ekgmorph.errors import InputError


def split_address(address: str) -> tuple[str, int]:
    parts = re.fullmatch(r"(.+):(\d{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"the address is {address!r}; write HOST:PORT")
    return parts[1], int(parts[2])


def is_loopback(address: str) -> bool:
    host = split_address(address)[0]
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
