"""Runs unmodified OVN with flowtier on some chassis and stock Open vSwitch on another."""

import contextlib
import signal
import socket
import threading
import time
import unittest

import lab
from lab import Chassis, Host, wait_until

# By name: the chassis, the logical switch's number, and the host's own.
GUESTS = {
    "a1": ("ours", 1, 11),
    "a2": ("ours", 1, 12),
    "a3": ("ours", 2, 13),
    "b1": ("stock", 1, 21),
    "b2": ("stock", 2, 22),
    "c1": ("third", 1, 31),
}

NETWORK = """
lr-add r
lrp-add r r-public 02:00:00:00:00:01 192.0.2.1/24
ls-add public
lsp-add public public-r -- lsp-set-type public-r router -- lsp-set-addresses public-r router
lsp-set-options public-r router-port=r-public
lsp-add public wire -- lsp-set-type wire localnet -- lsp-set-addresses wire unknown
lsp-set-options wire network_name=provider
lrp-set-gateway-chassis r-public ours 20
lrp-set-gateway-chassis r-public stock 10
lr-nat-add r snat 192.0.2.1 10.0.0.0/16
lr-nat-add r dnat_and_snat 192.0.2.13 10.0.2.13
lr-nat-add r dnat_and_snat 192.0.2.22 10.0.2.22
lb-add web 10.0.9.1:80 10.0.2.13:80,10.0.2.22:80 tcp
lb-add hairpin 10.0.9.2:80 10.0.1.11:80 tcp
lb-add names 10.0.9.3:80 10.0.2.13:80 udp
meter-add logs drop 100 pktps
"""

SWITCH = """
ls-add s{n}
lrp-add r r-s{n} 02:00:00:00:0{n}:01 10.0.{n}.1/24 fd00:{n}::1/64
set Logical_Router_Port r-s{n} ipv6_ra_configs:address_mode=slaac
lsp-add s{n} s{n}-r -- lsp-set-type s{n}-r router -- lsp-set-addresses s{n}-r router
lsp-set-options s{n}-r router-port=r-s{n}
ls-lb-add s{n} web -- ls-lb-add s{n} hairpin -- ls-lb-add s{n} names
acl-add s{n} from-lport 100 ip allow-related
acl-add s{n} to-lport 100 'icmp || tcp.dst == 80 || udp' allow-related
--log --name=no-81 --severity=info --meter=logs acl-add s{n} to-lport 200 'tcp.dst == 81' reject
acl-add s{n} to-lport 50 ip drop
"""


class Cloud:
    def __init__(self, scope, encapsulation):
        self.central = Host(scope, "central")
        self.start_central()
        self.outside = Host(scope, "outside")
        self.outside.ip(
            "link add provider up address 02:00:00:00:00:64 type bridge",
            "address add 192.0.2.100/24 dev provider",
        )
        self.central.ip("link add fabric up type bridge")
        self.ours = self.add_chassis(Chassis(scope, "ours"), 1, encapsulation)
        self.stock = self.add_chassis(Chassis(scope, "stock", lab.STOCK), 2, encapsulation)
        # A gateway takes over only if it still hears from some chassis.
        self.third = self.add_chassis(Chassis(scope, "third"), 3, encapsulation)
        self.nbctl(
            " -- ".join(
                (NETWORK + SWITCH.format(n=1) + SWITCH.format(n=2))
                .replace("\n\n", "\n")
                .strip()
                .splitlines()
            )
        )
        self.guests = {name: self.add_guest(name, *place) for name, place in GUESTS.items()}
        for name in GUESTS:
            self.nbctl(f"wait-until Logical_Switch_Port {name} up=true")
        self.await_gateway("ours")
        for host in self.outside, *self.guests.values():
            host.serve(80)

    def start_central(self):
        directory = self.central.directory
        self.central.environment |= {
            "OVS_RUNDIR": str(directory),
            "OVN_RUNDIR": str(directory),
            "OVN_NB_DB": f"unix:{directory}/nb.sock",
            "OVN_SB_DB": f"unix:{directory}/sb.sock",
        }
        for name in "nb", "sb":
            schema = lab.installed("ovn-northd").parents[1] / f"share/ovn/ovn-{name}.ovsschema"
            self.central.run(f"ovsdb-tool create {directory}/{name}.db {schema}")
            self.central.start(f"ovsdb-server {name}.db --remote=punix:{name}.sock", f"{name}.out")
            wait_until((directory / f"{name}.sock").exists)
        self.central.start("ovn-northd", "northd.out")
        # ovn-controller may crash on an empty southbound database.
        self.nbctl("init")
        self.central.run("ovn-nbctl --wait=sb sync")

    def add_chassis(self, chassis, number, encapsulation):
        chassis.join("underlay", self.central, chassis.name, mtu=1600, offloads=False)
        self.central.ip(f"link set {chassis.name} master fabric")
        endpoint = "underlay"
        if chassis.daemon == lab.STOCK:  # Its userspace tunnels need their underlay in a bridge.
            chassis.add_bridge(endpoint := "br-underlay")
            chassis.vsctl("add-port br-underlay underlay")
        chassis.ip(f"address add 198.51.100.{number}/24 dev {endpoint}", f"link set {endpoint} up")
        chassis.join("uplink", self.outside, chassis.name, offloads=False)
        self.outside.ip(f"link set {chassis.name} master provider")
        chassis.add_bridge("br-ex")
        chassis.vsctl("add-port br-ex uplink")
        settings = {
            "system-id": chassis.name,
            "hostname": chassis.name,
            "ovn-remote": self.central.environment["OVN_SB_DB"],
            "ovn-encap-type": encapsulation,
            "ovn-encap-ip": f"198.51.100.{number}",
            "ovn-bridge-mappings": "provider:br-ex",
            "ovn-bridge-datapath-type": "netdev",
            # Otherwise a new ovn-controller replaces the rules before it knows them all.
            "ovn-monitor-all": "true",
        }
        chassis.vsctl(
            "set Open_vSwitch . "
            + " ".join(f"external_ids:{key}='\"{value}\"'" for key, value in settings.items())
        )
        self.start_controller(chassis)
        chassis.vsctl("wait-until Bridge br-int")
        return chassis

    @staticmethod
    def start_controller(chassis):
        chassis.controller = chassis.start("ovn-controller --pidfile", "ovn-controller.out")

    def add_guest(self, name, chassis, network, number):
        mac, address = f"02:00:00:00:0{network}:{number}", f"10.0.{network}.{number}"
        self.nbctl(
            f"lsp-add s{network} {name} -- lsp-set-addresses {name} '{mac} {address} "
            f"fd00:{network}::ff:fe00:{network}{number}'"
        )
        guest = getattr(self, chassis).add_host(
            name, "br-int", f"{address}/24", mac, f"external_ids:iface-id={name}"
        )
        guest.ip(f"route add default via 10.0.{network}.1")
        return guest

    def nbctl(self, arguments):
        return self.central.run(f"ovn-nbctl -- {arguments}")

    def change(self, arguments):
        self.central.run(f"ovn-nbctl --wait=hv -- {arguments}")

    def await_gateway(self, name):
        def sbctl(arguments):
            return self.central.run(f"ovn-sbctl --bare {arguments}")

        uuid = wait_until(lambda: sbctl(f"--columns _uuid find Chassis name={name}"))
        wait_until(
            lambda: uuid == sbctl("--columns chassis find Port_Binding logical_port=cr-r-public"),
            f"{name} to be the gateway",
        )


class Scenarios:
    encapsulation = None

    @classmethod
    def setUpClass(cls):
        cls.cloud = Cloud(cls.enterClassContext(contextlib.ExitStack()), cls.encapsulation)
        cls.ours, cls.outside = cls.cloud.ours, cls.cloud.outside
        for name, guest in cls.cloud.guests.items():
            setattr(cls, name, guest)
        cls.cloud.change("sync")
        for address in "10.0.1.21", "10.0.2.22", "192.0.2.100":
            cls.a1.await_ping(address)

    def test_the_switch_has_taken_every_rule(self):
        self.assertNotIn("OpenFlow error", self.ours.log("ovn-controller.out"))
        self.assertNotRegex(self.ours.log("ovs-vswitchd.log"), r"refused request|\|ERR\|")
        self.assertGreater(
            len(self.ours.ofctl("-O OpenFlow15 dump-flows br-int").splitlines()), 500
        )

    def test_switching_and_routing(self):
        for client, address, server in (
            (self.a1, "10.0.1.12", "a2"),
            (self.a1, "10.0.1.21", "b1"),
            (self.a1, "10.0.2.13", "a3"),
            (self.a1, "10.0.2.22", "b2"),
        ):
            self.assertEqual(client.call(address, 80), f"{server} sees 10.0.1.11")
        self.assertEqual(self.b2.call("10.0.1.11", 80), "a1 sees 10.0.2.22")
        self.assertIn("ttl=63", self.a1.run("ping -c 1 10.0.2.22"))
        self.assertIn("Time to live exceeded", self.a1.attempt("ping -c 1 -t 1 10.0.2.22").stdout)

    def test_dhcp(self):
        options = self.cloud.nbctl(
            "create DHCP_Options cidr=10.0.1.0/24 options:server_id=10.0.1.1 "
            "options:lease_time=3600 "
            "options:server_mac='\"02:00:00:00:01:01\"' options:router=10.0.1.1"
        )
        self.cloud.change(f"lsp-set-dhcpv4-options a2 {options}")
        answer = self.a2.attempt("udhcpc -i eth0 -f -q -n -t 20 -s /bin/true")
        self.assertIn("lease of 10.0.1.12 obtained from 10.0.1.1", answer.stderr + answer.stdout)

    def test_router_advertisements(self):
        for guest, address in (self.a2, "fd00:1::ff:fe00:112"), (self.b2, "fd00:2::ff:fe00:222"):
            guest.run(
                "sysctl -q net.ipv6.conf.eth0.disable_ipv6=1 net.ipv6.conf.eth0.disable_ipv6=0"
            )
            wait_until(lambda g=guest, a=address: a in g.run("ip -6 address show -tentative"))
        self.a2.await_ping("fd00:2::ff:fe00:222")

    def test_port_security(self):
        self.a2.ip("address add 10.0.1.99/24 dev eth0")
        self.addCleanup(self.a2.ip, "address del 10.0.1.99/24 dev eth0")
        with self.a1.socket(socket.SOCK_DGRAM) as listener:
            listener.bind(("", 9001))

            def first_sender():
                for source in "10.0.1.99", "10.0.1.12":
                    with self.a2.socket(socket.SOCK_DGRAM) as sender:
                        sender.bind((source, 0))
                        sender.sendto(b"hello", ("10.0.1.11", 9001))
                return listener.recvfrom(100)[1][0]

            self.a2.await_ping("10.0.1.11")
            self.assertEqual(first_sender(), "10.0.1.99")
            listener.recv(100)
            self.cloud.change("lsp-set-port-security a2 '02:00:00:00:01:12 10.0.1.12'")
            self.addCleanup(self.cloud.change, "lsp-set-port-security a2")
            self.assertEqual(first_sender(), "10.0.1.12")

    def test_acls_drop_reject_and_log(self):
        self.a2.serve(82)
        with self.assertRaises(TimeoutError):
            self.b1.call("10.0.1.12", 82, seconds=1)
        self.a2.serve(81)
        for client in self.a1, self.b1:
            with self.assertRaises(ConnectionRefusedError):
                client.call("10.0.1.12", 81)
        wait_until(lambda: 'name="no-81", verdict=reject' in self.ours.log("ovn-controller.out"))

    def test_load_balancers_spread_and_hairpin(self):
        for client, address in (self.a1, "10.0.1.11"), (self.b1, "10.0.1.21"):
            self.assertEqual(
                {client.call("10.0.9.1", 80) for _ in range(40)},
                {f"a3 sees {address}", f"b2 sees {address}"},
            )
        self.assertEqual(self.a1.call("10.0.9.2", 80), "a1 sees 10.0.9.2")

    def test_snat_and_floating_addresses(self):
        for client, seen in (
            (self.a1, "192.0.2.1"),
            (self.b1, "192.0.2.1"),
            (self.a3, "192.0.2.13"),
            (self.b2, "192.0.2.22"),
        ):
            self.assertEqual(client.call("192.0.2.100", 80), f"outside sees {seen}")
        self.assertEqual(self.outside.call("192.0.2.13", 80), "a3 sees 192.0.2.100")
        self.assertEqual(self.outside.call("192.0.2.22", 80), "b2 sees 192.0.2.100")

    def test_fragments(self):
        for address in "10.0.1.12", "10.0.2.13", "10.0.2.22", "192.0.2.100":
            self.a1.await_ping(address, "-s 4000")
        with self.a1.socket(socket.SOCK_DGRAM) as client:
            client.connect(("10.0.9.3", 80))
            client.send(bytes(5000))
            self.assertEqual(client.recv(100), b"a3 got 5000")

    def test_qos_meters(self):
        self.cloud.change("qos-add s1 from-lport 100 'udp.dst == 9000' rate=8 burst=80")
        self.addCleanup(self.cloud.change, "qos-del s1")
        self.a2.await_ping("10.0.1.11")
        with (
            self.a1.socket(socket.SOCK_DGRAM) as server,
            self.a2.socket(socket.SOCK_DGRAM) as client,
        ):
            server.bind(("", 9000))
            start = time.monotonic()
            for _ in range(60):
                client.sendto(bytes(958), ("10.0.1.11", 9000))  # A frame of 8 kilobits.
            self.assertTrue(self.a2.pings("10.0.1.11", seconds=lab.PATIENCE))
            allowed = 10 + 1 + time.monotonic() - start
            server.setblocking(False)
            arrived = []
            lab.repeat(lambda: arrived.append(server.recv(2000)))
        self.assertTrue(5 <= len(arrived) <= allowed, (len(arrived), allowed))

    def test_tcp_stays_out_of_userspace(self):
        def call_everyone(times):
            for _ in range(times):
                for address in "10.0.1.12", "10.0.2.22", "10.0.9.1", "10.0.9.2", "192.0.2.100":
                    self.a1.call(address, 80)

        call_everyone(10)
        before = self.ours.packets_by_tier()
        call_everyone(200)
        packets = {
            tier: count - before[tier] for tier, count in self.ours.packets_by_tier().items()
        }
        self.assertGreater(sum(packets.values()), 6000)
        self.assertLess(packets["user"], sum(packets.values()) / 100, packets)

    def test_the_gateway_fails_over_each_way(self):
        for leaver, other in ("ours", "stock"), ("stock", "ours"):
            self.cloud.change(
                f"lrp-set-gateway-chassis r-public {leaver} 20 -- "
                f"lrp-set-gateway-chassis r-public {other} 10"
            )
            self.cloud.await_gateway(leaver)
            self.await_bfd("up")
            # The leaver is cut off from the underlay, the provider and the southbound database.
            controller = getattr(self.cloud, leaver).controller
            controller.send_signal(signal.SIGSTOP)
            for switch in self.cloud.central, self.outside:
                switch.ip(f"link set {leaver} nomaster")
            self.await_bfd("down")
            self.cloud.await_gateway(other)
            {"ours": self.a1, "stock": self.b1}[other].await_ping("192.0.2.100")
            self.cloud.central.ip(f"link set {leaver} master fabric")
            self.outside.ip(f"link set {leaver} master provider")
            self.await_bfd("up")
            controller.send_signal(signal.SIGCONT)
        self.cloud.change("lrp-set-gateway-chassis r-public ours 30")
        self.cloud.await_gateway("ours")
        self.b1.await_ping("192.0.2.100")

    def await_bfd(self, state):
        for chassis, tunnel in (self.ours, "ovn-stock-0"), (self.cloud.stock, "ovn-ours-0"):
            chassis.vsctl(f"wait-until Interface {tunnel} bfd_status:state={state}")

    def test_restarts_lose_no_cached_packet(self):
        with Traffic(self.a1, ["10.0.2.13", "10.0.2.22", "10.0.9.3"]) as traffic:
            self.ours.switch.kill()
            self.ours.switch.wait()
            traffic.await_more()
            self.ours.start_switch()
            self.settle(traffic)

            self.ours.run(
                f"ovn-appctl -t {self.ours.directory}/ovn-controller."
                f"{self.ours.controller.pid}.ctl exit --restart"
            )
            self.ours.controller.wait()
            self.cloud.start_controller(self.ours)
            self.settle(traffic)

            self.ours.database.kill()
            self.ours.database.wait()
            traffic.await_more()
            self.ours.start_database()
            self.ours.vsctl("set Open_vSwitch . external_ids:again=true")
            self.settle(traffic)

    def settle(self, traffic):
        self.cloud.change("sync")
        traffic.await_more()


class Traffic(contextlib.AbstractContextManager):
    """Asks over UDP and waits for the answer, without end, so that one lost packet stops it."""

    def __init__(self, client, addresses):
        self.sockets = [client.socket(socket.SOCK_DGRAM) for _ in addresses]
        for each, address in zip(self.sockets, addresses, strict=True):
            each.connect((address, 80))
        self.rounds = 0
        self.stopping = False
        self.thread = threading.Thread(target=self.run, daemon=True)
        self.thread.start()
        self.await_more()

    def run(self):
        while not self.stopping:
            for each in self.sockets:
                each.send(b"question")
                each.recv(100)
            self.rounds += 1

    def await_more(self):
        goal = self.rounds + 200
        wait_until(lambda: self.rounds >= goal, "the answer to a packet")

    def __exit__(self, *_):
        self.stopping = True
        self.thread.join()
        for each in self.sockets:
            each.close()


class Vxlan(Scenarios, unittest.TestCase):
    encapsulation = "vxlan"


class Geneve(Scenarios, unittest.TestCase):
    encapsulation = "geneve"


if __name__ == "__main__":
    lab.main()
