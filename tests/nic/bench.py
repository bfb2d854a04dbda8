"""A test case with a fresh simulated NIC."""

import json
import os
import pathlib
import socket
import struct
import subprocess
import time
import unittest

import frames
import report

PARAMETERS = pathlib.Path("/sys/module/flowtier_simnic/parameters")
ETH_P_ALL, SOL_PACKET, PACKET_AUXDATA, TP_STATUS_VLAN_VALID = 3, 263, 8, 0x10
FENCE = frames.ethernet(0x88B5, b"fence")


class Refused(Exception):
    """A command failed. Holds what it printed."""


def run(command, script=None):
    result = subprocess.run(command.split(), input=script, text=True, check=False,
                            capture_output=True)
    if result.returncode:
        raise Refused(f"{command}: {result.stderr}")
    return result.stdout


def knob(name):
    return int((PARAMETERS / name).read_text())


def set_knob(name, value):
    (PARAMETERS / name).write_text(str(value))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


class NicTest(unittest.TestCase):
    """Rules go on nic1, and frames come in from its wire. nic4 is kept for `send`."""

    def setUp(self):
        if not PARAMETERS.exists():
            self.skipTest("needs ./dev vm --nic")
        pathlib.Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")
        run("rmmod flowtier_simnic")
        run("modprobe flowtier_simnic ports=4 rules=64")
        run("ip -batch -", "".join(f"link set nic{n} up promisc on\nlink set nic{n}far up\n"
                                   for n in range(1, 5)))
        run("tc qdisc add dev nic1 clsact")
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
        self.addCleanup(self.socket.close)
        self.socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self.socket.settimeout(30)

    def add(self, rule, protocol="ip", where="pref 1"):
        run(f"tc filter add dev nic1 ingress {where} protocol {protocol} flower skip_sw {rule}")

    def clear(self):
        run("tc filter del dev nic1 ingress")

    def only_filter(self):
        return json.loads(run("tc -s -j filter show dev nic1 ingress"))[-1]["options"]

    def send(self, frame, device="nic1far"):
        """Returns the (device, frame) pairs that arrive anywhere as a result, in order."""
        self.socket.sendto(frame, (device, 0))
        # One CPU receives in order, so nothing more can come once the fence has.
        self.socket.sendto(FENCE, ("nic4far", 0))
        arrivals = []
        while (arrival := self.receive()) != ("nic4", FENCE):
            arrivals.append(arrival)
        return arrivals

    def receive(self):
        while True:
            frame, control, _, (device, _, kind, *_) = self.socket.recvmsg(10000, 64)
            if kind == socket.PACKET_OUTGOING:
                continue
            # The kernel takes the outer tag out of the frame.
            status, tci, tpid = struct.unpack("I12xHH", control[0][2])
            tag = struct.pack("!HH", tpid, tci) if status & TP_STATUS_VLAN_VALID else b""
            return device, frame[:12] + tag + frame[12:]


def main():
    os.sched_setaffinity(0, {0})
    report.main()
