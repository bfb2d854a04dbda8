"""A host that runs flowtierd, and hosts on its ports."""

import importlib
import json
import os
import socket
import sys
import threading
import time

sys.path.append("tests/openvswitch")
lab = importlib.import_module("lab")
collector = importlib.import_module("collector")

DAEMON = os.path.abspath("controller/flowtierd")


class Node(lab.Host):
    def __init__(self, scope):
        super().__init__(scope, "node")
        self.run("sysctl -q net.ipv6.conf.default.disable_ipv6=1")
        self.environment["FLOWTIER_SERVER"] = f"unix:{self.directory}/api.sock"
        self.start_daemon()

    def start_daemon(self):
        server = self.environment["FLOWTIER_SERVER"]
        self.daemon = self.start(
            f"{DAEMON} --listen {server} --state-dir {self.directory}/state", "daemon.log"
        )
        lab.wait_until(lambda: self.attempt(f"{lab.CLI} status").returncode == 0, "the daemon")

    def restart(self):
        self.daemon.kill()
        self.daemon.wait()
        self.start_daemon()

    def cli(self, arguments, text=None):
        return self.run(f"{lab.CLI} {arguments}", text)

    def json(self, arguments):
        return json.loads(self.cli(f"--json {arguments}"))

    def status_of(self, port):
        return self.json(f"port show {port}")["status"]

    def port_names(self):
        return [each["port"]["name"] for each in self.json("port list").get("ports", [])]

    def packets_in(self, tier):
        tiers = self.json("status")["tiers"]
        return next(int(each["packets"]) for each in tiers if each["name"] == tier)

    def plug(self, number):
        """The device pN leads to a host with 10.0.0.N and fd00::N."""
        host = lab.Host(self.scope, f"h{number}")
        self.join(f"p{number}", host, "eth0")
        host.ip(f"address add 10.0.0.{number}/24 dev eth0")
        host.ip(f"address add fd00::{number}/64 dev eth0 nodad")
        return host

    def add_hosts(self, count):
        hosts = [self.plug(number) for number in range(1, count + 1)]
        for number in range(1, count + 1):
            self.cli(f"port add p{number}")
        self.cli("rule add priority=0,actions=normal")
        for number in range(2, count + 1):
            hosts[0].await_ping(f"10.0.0.{number}")
        return hosts


def transfer(sender, receiver, address, size, port=5001):
    """Over TCP. Returns the seconds that it took."""
    with receiver.socket() as listener, sender.socket() as client:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("", port))
        listener.listen()
        client.connect((address, port))
        with listener.accept()[0] as server:
            server.settimeout(lab.PATIENCE)
            start = time.monotonic()
            sending = threading.Thread(target=client.sendall, args=(bytes(size),))
            sending.start()
            while size > 0:
                size -= len(server.recv(1 << 20))
            sending.join()
            return time.monotonic() - start


def send_datagrams(host, address, count, size=100):
    """A few at a time, so that no queue overflows while their flow is new."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with host.socket(socket.SOCK_DGRAM, family) as sender:
        sender.bind(("", 4000))
        for number in range(count):
            sender.sendto(bytes(size), (address, 9))
            if number % 100 == 0:
                time.sleep(0.01)
