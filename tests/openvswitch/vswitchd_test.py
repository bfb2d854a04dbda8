"""flowtier-vswitchd, as ovs-vsctl, ovs-appctl and Open vSwitch's scripts see it."""

import os
import re
import signal

import lab
from lab import Chassis, manual_rows, wait_until


class VswitchdCase(lab.Case):
    def setUp(self):
        super().setUp()
        self.chassis = Chassis(self.scope)
        self.vsctl, self.appctl = self.chassis.vsctl, self.chassis.appctl
        self.chassis.add_bridge("br0")

    def add_host(self, number, port="", settings="", bridge="br0"):
        return self.chassis.add_host(
            f"h{number}", bridge, f"10.0.0.{number}/24", settings=settings, port=port
        )

    def get(self, interface, column):
        return self.vsctl(f"get Interface {interface} {column}").strip('"')


class Database(VswitchdCase):
    def test_a_standalone_bridge_learns_and_keeps_vlans_apart(self):
        h1, h2, h3 = self.add_host(1, "tag=5"), self.add_host(2, "tag=5"), self.add_host(3, "tag=6")
        h1.await_ping("10.0.0.2")
        self.assertFalse(h3.pings("10.0.0.2"))
        self.assertRegex(self.appctl("fdb/show br0"), r"\n +1 +5 +\S{17} ")
        self.vsctl("set Port h3 vlan_mode=native-untagged tag=5")
        h3.await_ping("10.0.0.2")
        self.vsctl("set-fail-mode br0 secure")
        self.assertFalse(h2.pings("10.0.0.1"))

    def test_patch_and_internal_ports(self):
        self.chassis.add_bridge("br1", "other_config:hwaddr='\"02:00:00:00:00:77\"'")
        for bridge, own, other in ("br0", "a", "b"), ("br1", "b", "a"):
            self.vsctl(
                f"add-port {bridge} {own} -- set Interface {own} type=patch options:peer={other}"
            )
        self.chassis.ip("address add 10.0.0.9/24 dev br1", "link set br1 up")
        self.add_host(1, settings="mtu_request=1400").await_ping("10.0.0.9")
        self.assertIn("02:00:00:00:00:77", self.chassis.run("ip link show br1"))
        self.assertEqual(self.vsctl("get Bridge br1 datapath_id"), '"0000020000000077"')
        self.vsctl("wait-until Interface br0 mtu=1400")
        self.vsctl("del-br br1")
        self.assert_fails("does not exist", self.chassis.run, "ip link show br1")

    def test_status_and_statistics(self):
        h1 = self.add_host(1)
        self.add_host(2).await_ping("10.0.0.1")
        self.vsctl(
            "wait-until Interface h1 link_state=up admin_state=up 'statistics:rx_packets>0' "
            "mtu=1500"
        )
        link = self.chassis.run("ip link show h1")
        self.assertIn(f"link/ether {self.get('h1', 'mac_in_use')}", link)
        self.assertTrue(link.startswith(self.get("h1", "ifindex") + ": h1"))
        h1.ip("link set eth0 down")
        self.vsctl("wait-until Interface h1 link_state=down")

    def test_numbers_follow_requests_and_outlast_the_state_directory(self):
        self.add_host(1)
        self.add_host(2)
        self.add_host(3, settings="ofport_request=1")
        self.vsctl("del-port h2")
        self.add_host(4)
        numbers = ["3", "1", "4", "65534"]
        self.assertEqual([self.get(name, "ofport") for name in ("h1", "h3", "h4", "br0")], numbers)
        self.appctl("exit --cleanup")
        self.assertEqual(self.chassis.switch.wait(), 0)
        self.assert_fails("does not exist", self.chassis.run, "ip link show br0")
        self.chassis.start_switch()
        self.assertEqual([self.get(name, "ofport") for name in ("h1", "h3", "h4", "br0")], numbers)

    def test_a_port_waits_for_its_device(self):
        self.vsctl("add-port br0 late")
        for _ in range(2):
            self.vsctl("wait-until Interface late ofport=-1")
            self.assertEqual(
                self.get("late", "error"), "could not open network device late (No such device)"
            )
            self.chassis.ip("link add late type veth peer name other")
            self.vsctl("wait-until Interface late ofport=1 error=[]")
            self.chassis.ip("link del late")

    def test_a_bad_row_holds_up_no_other(self):
        tunnel = "type=vxlan options:remote_ip=192.0.2.1"
        self.vsctl(
            f"add-port br0 t1 -- set Interface t1 {tunnel} -- add-port br0 t2 -- set Interface "
            f"t2 {tunnel} -- "
            "add-port br0 lo -- add-port br0 t3 -- set Interface t3 type=vxlan "
            "options:remote_ip=nowhere -- "
            "add-port br0 a-name-that-is-too-long -- set Interface a-name-that-is-too-long "
            "type=internal -- "
            "add-port br0 good -- set Interface good type=internal"
        )
        for name, words in (
            ("t2", "same type"),
            ("t3", "must be an IP address"),
            ("lo", "lo"),
            ("a-name-that-is-too-long", "1 to 15 bytes"),
        ):
            self.assertEqual(self.get(name, "ofport"), "-1")
            self.assertIn(words, self.get(name, "error"))
            self.assertEqual(self.chassis.log("ovs-vswitchd.log").count(f"interface {name}: "), 1)
        for name in "t1", "good":
            self.assertGreater(int(self.get(name, "ofport")), 0)

    def test_a_port_whose_change_is_refused_still_gets_its_vlan(self):
        h1, _ = self.add_host(1), self.add_host(2, "tag=5")
        self.vsctl("set Interface h1 mtu_request=65000 -- set Port h1 tag=5")
        self.assertIn("MTU", self.get("h1", "error"))
        h1.await_ping("10.0.0.2")

    def test_a_port_that_is_in_two_bridges_stays_in_one(self):
        self.add_host(1)
        self.chassis.add_bridge("br1")
        self.vsctl(f"add Bridge br1 ports {self.vsctl('get Port h1 _uuid')}")
        self.assertIn("a second use of h1", self.vsctl("--columns status list Bridge"))
        self.assertEqual(self.appctl("dpif/show").count("h1"), 1)

    def test_it_leaves_alone_what_agents_have_made(self):
        self.chassis.flowtier("bridge add theirs")
        self.chassis.flowtier("--bridge br0 port add agent --type internal --number 1")
        self.add_host(1)
        self.assertEqual(self.get("h1", "ofport"), "2")
        self.chassis.add_bridge("theirs")
        self.assertIn("belongs to 'cli'", self.vsctl("get Bridge theirs status:error"))
        self.vsctl("del-br theirs -- del-port h1")
        self.assertIn("theirs", self.chassis.flowtier("bridge list"))
        self.assertIn("agent", self.chassis.flowtier("port list"))

    def test_zones_get_their_timeouts(self):
        self.vsctl(
            "--id=@d create Datapath datapath_version=0 -- set Open_vSwitch . datapaths:netdev=@d"
        )
        self.appctl("dpctl/ct-set-limits zone=5,limit=9")
        self.vsctl("add-zone-tp netdev zone=5 tcp_established=77")
        self.assertIn("zone=5,limit=9,tcp_established=77", self.chassis.flowtier("zone list"))
        self.assertIn("ct_zero_snat=true", self.vsctl("list-dp-cap netdev"))
        self.vsctl("del-zone-tp netdev zone=5")
        self.appctl("dpctl/ct-del-limits zone=5")
        self.assertNotIn("zone=5", self.chassis.flowtier("zone list"))

    def test_the_manual_says_what_is_supported(self):
        rows = manual_rows("The database")
        self.assertGreater(len(rows), 3)
        for table, works, without_effect, refused in rows:
            for outcome, cell in (
                ("works", works),
                ("unsupported", without_effect),
                ("error", refused),
            ):
                for setting in re.findall(r"`([^`]+=[^`]+)`", cell):
                    with self.subTest(table=table, setting=setting):
                        self.assertEqual(self.outcome_of(table.split()[0], setting), outcome)

    def outcome_of(self, table, setting):
        quoted = re.sub(r"=(\S*:\S*)", r"""='"\1"'""", setting)
        kind = "type=vxlan options:remote_ip=192.0.2.1" if table == "Tunnel" else "type=internal"
        record = {"Bridge": "Bridge b", "Controller": "Controller b", "Port": "Port p"}.get(
            table, "Interface p"
        )
        self.vsctl("--if-exists del-br b")
        self.vsctl(
            "add-br b -- set-controller b ptcp:6653:127.0.0.1 -- add-port b p -- set Interface "
            f"p {kind} -- "
            f"set {record} {quoted}"
        )
        if self.get("p", "error") != "[]":
            return "error"
        log = self.chassis.log("ovs-vswitchd.log").splitlines()[-1]
        status = self.vsctl(f"get {record.replace('Port', 'Interface')} status")
        remarks = (
            wait_until(lambda: self.vsctl("get Controller b status").strip("{}"))
            if table == "Controller"
            else status
        )
        self.assertEqual(
            "unsupported" in remarks, "unsupported" in remarks and "not supported" in log
        )
        return "unsupported" if "unsupported" in remarks else "works"


class Commands(VswitchdCase):
    def test_the_manual_lists_them_all(self):
        listed = {line.split()[0] for line in self.appctl("list-commands").splitlines()[1:]}
        self.assertEqual(
            listed,
            {
                name
                for row in manual_rows("ovs-appctl")
                for name in re.findall(r"`([a-z]\S*?)[` ]", row[0])
            },
        )
        self.assert_fails("is not a valid command", self.appctl, "stp/show")
        self.assert_fails("usage: fdb/show BRIDGE", self.appctl, "fdb/show")

    def test_flows_connections_and_traces(self):
        h1 = self.add_host(1)
        self.add_host(2).serve(80)
        self.chassis.ofctl("add-flow br0 priority=7,cookie=9,tcp,actions=ct(commit,zone=3),normal")
        self.assertEqual(h1.call("10.0.0.2", 80), "h2 sees 10.0.0.1")
        self.assertRegex(
            self.appctl("dpctl/dump-conntrack zone=3"),
            r"^tcp,orig=\(src=10.0.0.1,dst=10.0.0.2,sport=\d+,dport=80\),reply=.*,zone=3,",
        )
        self.assertRegex(
            self.appctl("dpctl/dump-flows filter=in_port=h1"),
            r"in_port\(h1\),.*eth_type\(0x0800\),ipv4\(proto=6.*actions:ct\(commit",
        )
        self.assertIn(
            "0. tcp, priority 7, cookie 0x9", self.appctl("ofproto/trace br0 in_port=h1,tcp")
        )
        self.assertIn("priority=7", self.chassis.flowtier("--bridge br0 explain in_port=h1,tcp"))
        self.appctl("dpctl/flush-conntrack ct_nw_src=10.0.0.9")
        self.assertEqual(self.appctl("dpctl/ct-get-nconns"), "1")
        self.appctl("dpctl/flush-conntrack ct_nw_src=10.0.0.1")
        self.assertEqual(self.appctl("dpctl/dump-conntrack"), "")

    def test_routes_are_the_kernels(self):
        self.chassis.ip("address add 10.0.0.9/24 dev br0", "link set br0 up")
        self.assertIn("Cached: 10.0.0.0/24 dev br0 SRC 10.0.0.9", self.appctl("ovs/route/show"))
        self.assertEqual(self.appctl("ovs/route/add 10.0.0.9/24 br0"), "OK")
        self.assert_fails("ip route add", self.appctl, "ovs/route/add 10.1.0.0/24 br0")
        self.appctl("tnl/neigh/set br0 10.0.0.5 02:00:00:00:00:05")
        self.assertIn("10.0.0.5 dev br0 lladdr 02:00:00:00:00:05", self.chassis.run("ip neighbour"))


class Process(VswitchdCase):
    def test_it_detaches_once_configured_and_is_started_again_after_a_crash(self):
        self.assert_fails(
            "another daemon is running", self.chassis.run, f"{lab.FLOWTIER} --pidfile --detach"
        )
        self.appctl("exit")
        self.assertEqual(self.chassis.switch.wait(), 0)
        self.vsctl("--no-wait add-br br1")
        self.chassis.run(
            f"{lab.FLOWTIER} unix:{self.chassis.directory}/db.sock -vconsole:emer -vsyslog:off "
            "-vfile:info "
            "--mlockall --no-chdir --log-file --pidfile --detach --monitor"
        )
        self.assertIn("LOCAL(br1)", self.chassis.ofctl("show br1"))
        pid_file = self.chassis.directory / "ovs-vswitchd.pid"
        os.kill(int(pid_file.read_text()), signal.SIGABRT)
        self.vsctl("add-br br2")
        self.assertIn("has crashed (Aborted)", self.chassis.log("ovs-vswitchd.log"))
        wait_until(lambda: self.chassis.attempt("ovs-appctl exit").returncode == 0)
        wait_until(lambda: not pid_file.exists())

    def test_the_log_can_be_rotated_and_quietened(self):
        (self.chassis.directory / "ovs-vswitchd.log").unlink()
        self.appctl("vlog/reopen")
        self.vsctl("add-port br0 first")
        self.appctl("vlog/set file:off")
        self.vsctl("add-port br0 second")
        self.assertRegex(
            self.chassis.log("ovs-vswitchd.log"),
            r"^\S+Z\|\d{5}\|flowtier\|WARN\|interface first: .*\n$",
        )


if __name__ == "__main__":
    lab.main()
