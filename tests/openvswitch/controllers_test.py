"""Controllers that people already have, unmodified."""

import lab
from lab import Chassis

FAUCET = """
vlans:
  office: {vid: 100}
  guests: {vid: 200}
acls:
  no-81:
    - rule: {eth_type: 0x800, ip_proto: 6, tcp_dst: 81, actions: {allow: false}}
    - rule: {actions: {allow: true}}
dps:
  br0:
    dp_id: 1
    hardware: Open vSwitch
    interfaces:
      1: {native_vlan: office, acls_in: [no-81]}
      2: {native_vlan: office}
      3: {native_vlan: guests}
"""

MININET = """
from mininet.net import Mininet
from mininet.node import RemoteController
from mininet.topolib import TreeTopo
controller = RemoteController("c0", port=6653)
net = Mininet(TreeTopo(depth=2, fanout=2), controller=controller, waitConnected=True)
net.start()
losses = [net.pingAll(timeout="5") for _ in range(2)]
print("lost", losses[-1], net["s1"].dpctl("dump-flows").count("dl_dst="), "rules")
net.stop()
"""


class Controllers(lab.Case):
    def setUp(self):
        super().setUp()
        self.chassis = Chassis(self.scope)
        self.programs = lab.installed("osken-manager").parent
        self.chassis.environment["PATH"] += f":{self.programs}"

    def test_faucet(self):
        chassis = self.chassis
        (chassis.directory / "faucet.yaml").write_text(FAUCET)
        chassis.environment |= {
            "FAUCET_CONFIG": "faucet.yaml",
            "FAUCET_LOG": "STDOUT",
            "FAUCET_EXCEPTION_LOG": "STDOUT",
        }
        chassis.start("osken-manager --ofp-listen-host 127.0.0.1 faucet.faucet", "faucet.out")
        chassis.add_bridge("br0", "fail_mode=secure other_config:datapath-id=0000000000000001")
        h1, h2, h3 = (chassis.add_host(f"h{n}", "br0", f"10.0.0.{n}/24") for n in (1, 2, 3))
        chassis.vsctl("set-controller br0 tcp:127.0.0.1 -- set Controller br0 max_backoff=1000")
        h1.await_ping("10.0.0.2")
        for port in 80, 81:
            h2.serve(port)
        self.assertEqual(h1.call("10.0.0.2", 80), "h2 sees 10.0.0.1")
        with self.assertRaises(TimeoutError):
            h1.call("10.0.0.2", 81, seconds=1)
        self.assertFalse(h3.pings("10.0.0.2"))
        lab.wait_until(lambda: "L2 learned" in chassis.log("faucet.out"), "Faucet to learn a host")
        self.assertNotIn("OFPError", chassis.log("faucet.out"))
        self.assertNotIn("refused request", chassis.log("ovs-vswitchd.log"))

    def test_mininet_with_a_learning_switch(self):
        chassis = self.chassis
        chassis.start(
            f"osken-manager --ofp-listen-host 127.0.0.1 {lab.HERE}/learning_switch.py",
            "controller.out",
        )
        chassis.environment["PYTHONPATH"] = str(
            lab.installed("mnexec").parents[1] / "lib/python3/dist-packages"
        )
        # Mininet would raise limits that the whole machine shares.
        script = "import mininet.net\nmininet.net.fixLimits = lambda: None\n" + MININET
        self.assertRegex(chassis.run("/usr/bin/python3 -", script), r"lost 0(\.0)? [1-9]\d* rules")


if __name__ == "__main__":
    lab.main()
