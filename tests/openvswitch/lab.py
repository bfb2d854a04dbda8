"""Hosts and chassis in namespaces, with Open vSwitch's own tools and either kind of switch."""

import contextlib
import ctypes
import itertools
import json
import os
import pathlib
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest

import report

FLOWTIER = os.path.abspath("controller/flowtier-vswitchd")
STOCK = "ovs-vswitchd"
HERE = os.path.abspath("tests/openvswitch")
CLI = os.path.abspath("tools/cli/flowtier")
PATIENCE = 300 if "FLOWTIER_TEST_EMULATED" in os.environ else 60  # Seconds.
LIBC = ctypes.CDLL(None, use_errno=True)
SERIAL = itertools.count()


class Failed(Exception):
    """A command has failed. Holds what it printed."""


def installed(program):
    """Where the program really is, beside the rest of its package."""
    path = shutil.which(program)
    if not path:
        raise Failed(f"{program} is missing; run the test with ./dev test")
    return pathlib.Path(path).resolve()


def manual_rows(heading):
    """The cells of the table under that heading of the manual."""
    section = (
        pathlib.Path("docs/open-vswitch.md").read_text().split(f"# {heading}\n")[1].split("\n#")[0]
    )
    return [
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in section.splitlines()
        if line.startswith("|")
    ][2:]


def wait_until(condition, what="a condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.05)
    return result


class Host:
    """A network namespace, which goes with all its processes at the end of a test's scope."""

    def __init__(self, scope, name):
        self.name = name
        self.scope = scope
        self.namespace = f"{name}-{next(SERIAL)}"
        self.directory = pathlib.Path(scope.enter_context(tempfile.TemporaryDirectory(dir="/run")))
        self.environment = dict(os.environ)
        subprocess.run(["ip", "netns", "add", self.namespace], check=True)
        scope.callback(subprocess.run, ["ip", "netns", "del", self.namespace], check=True)
        self.ip("link set lo up")

    @contextlib.contextmanager
    def inside(self):
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace}") as own:
            LIBC.setns(own.fileno(), 0)
            try:
                yield
            finally:
                LIBC.setns(home.fileno(), 0)

    def attempt(self, command, text=None):
        with self.inside():
            return subprocess.run(
                shlex.split(command),
                input=text,
                capture_output=True,
                text=True,
                env=self.environment,
                timeout=PATIENCE,
                check=False,
            )

    def run(self, command, text=None):
        result = self.attempt(command, text)
        if result.returncode != 0:
            raise Failed(f"{command}: {result.stderr}{result.stdout}")
        return result.stdout.strip()

    def start(self, command, log):
        with self.inside(), open(self.directory / log, "a") as output:
            process = subprocess.Popen(
                shlex.split(command),
                env=self.environment,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.scope.callback(process.wait)
        self.scope.callback(process.kill)
        return process

    def log(self, name):
        return (self.directory / name).read_text()

    def ip(self, *lines):
        self.run("ip -batch -", "\n".join(lines))

    def join(self, device, other, peer, mtu=1500, offloads=True):
        """Stock Open vSwitch's userspace datapath needs frames whole, and with their checksums."""
        self.ip(
            f"link add {device} up mtu {mtu} type veth "
            f"peer name {peer} mtu {mtu} netns {other.namespace}"
        )
        other.ip(f"link set {peer} up")
        if not offloads:
            self.run(f"ethtool -K {device} tx off")
            other.run(f"ethtool -K {peer} tx off")

    def socket(self, kind=socket.SOCK_STREAM, family=socket.AF_INET):
        with self.inside():
            result = socket.socket(family, kind)
        result.settimeout(PATIENCE)
        return result

    def pings(self, address, options="", seconds=1):
        return self.attempt(f"ping -n -c 1 -W {seconds} {options} {address}").returncode == 0

    def await_ping(self, address, options=""):
        wait_until(lambda: self.pings(address, options), f"{self.name} to reach {address}")

    def serve(self, port):
        """Tells each client over TCP or UDP who it is, and whom it sees."""
        listener, datagrams = self.socket(), self.socket(socket.SOCK_DGRAM)
        for each in listener, datagrams:
            self.scope.enter_context(each).bind(("", port))
            each.settimeout(None)
        listener.listen(128)

        def accept():
            client, (address, _) = listener.accept()
            with client:
                client.sendall(f"{self.name} sees {address}".encode())

        def answer():
            data, client = datagrams.recvfrom(65535)
            datagrams.sendto(f"{self.name} got {len(data)}".encode(), client)

        for step in accept, answer:
            threading.Thread(target=repeat, args=(step,), daemon=True).start()

    def call(self, address, port, seconds=PATIENCE):
        with self.socket() as client:
            client.settimeout(seconds)
            client.connect((address, port))
            return client.recv(100).decode()


def repeat(step):
    with contextlib.suppress(OSError):
        while True:
            step()


class Chassis(Host):
    """A host with ovsdb-server, and `daemon` as its ovs-vswitchd."""

    def __init__(self, scope, name="chassis", daemon=FLOWTIER):
        super().__init__(scope, name)
        self.daemon = daemon
        for kind in "RUN", "DB", "LOG", "SYSCONF":
            for project in "OVS", "OVN":
                self.environment[f"{project}_{kind}DIR"] = str(self.directory)
        self.environment["FLOWTIER_SERVER"] = f"unix:{self.directory}/flowtier.sock"
        schema = installed("ovs-vsctl").parents[1] / "share/openvswitch/vswitch.ovsschema"
        self.run(f"ovsdb-tool create {self.directory}/conf.db {schema}")
        self.start_database()
        self.vsctl("--no-wait init")
        self.start_switch()

    def start_database(self):
        self.database = self.start("ovsdb-server --remote=punix:db.sock", "ovsdb-server.out")

    def start_switch(self):
        self.switch = self.start(
            f"{self.daemon} --pidfile --log-file --disable-system", "switch.out"
        )
        self.vsctl(f"set Open_vSwitch . external_ids:start={next(SERIAL)}")

    def vsctl(self, arguments):
        return self.run(f"ovs-vsctl --retry {arguments}")

    def ofctl(self, arguments, text=None):
        return self.run(f"ovs-ofctl {arguments}", text)

    def appctl(self, arguments):
        return self.run(f"ovs-appctl {arguments}")

    def flowtier(self, arguments):
        return self.run(f"{CLI} {arguments}")

    def packets_by_tier(self):
        tiers = json.loads(self.flowtier("status --json"))["tiers"]
        return {tier["name"]: int(tier.get("packets", 0)) for tier in tiers}

    def add_bridge(self, name, settings=""):
        self.vsctl(f"add-br {name} -- set Bridge {name} datapath_type=netdev {settings}")

    def add_host(self, name, bridge, address=None, mac=None, settings="", port=""):
        """Its device is eth0, and its port has its name."""
        host = Host(self.scope, name)
        self.join(name, host, "eth0", offloads=self.daemon != STOCK)
        self.run(f"sysctl -q net.ipv6.conf.{name}.disable_ipv6=1")
        if mac:
            host.ip("link set eth0 down", f"link set eth0 address {mac} up")
        if address:
            host.ip(f"address add {address} dev eth0")
        self.vsctl(
            f"add-port {bridge} {name} {port} -- set Interface {name} type=system {settings}"
        )
        return host


class Case(unittest.TestCase):
    def setUp(self):
        self.scope = self.enterContext(contextlib.ExitStack())

    def assert_fails(self, words, function, *arguments):
        with self.assertRaises(Failed) as caught:
            function(*arguments)
        self.assertIn(words, str(caught.exception))


def main():
    """Runs the script's cases in namespaces that end with it."""
    if "LAB_IS_APART" not in os.environ:
        # The shell reaps the daemons that detach.
        apart = "unshare --net --mount --pid --mount-proc --kill-child bash -c".split()
        os.execvp("unshare", [*apart, 'LAB_IS_APART=1 "$@"; exit', "-", sys.executable, *sys.argv])
    # In a guest, the report goes below /run.
    report_directory = os.open(os.path.dirname(os.environ.get("XML_OUTPUT_FILE", "/")), os.O_PATH)
    if "XML_OUTPUT_FILE" in os.environ:
        name = os.path.basename(os.environ["XML_OUTPUT_FILE"])
        os.environ["XML_OUTPUT_FILE"] = f"/proc/self/fd/{report_directory}/{name}"
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    report.main()
