"""Podman, with its CNI back end."""

import images
from images import lab, who

CONFIGURATION = """
[containers]
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
conmon_path = ["{conmon}"]
events_logger = "none"
runtime = "runc"
tmp_dir = "{home}/tmp"
[engine.runtimes]
runc = ["{runc}"]
[network]
cni_plugin_dirs = {plugins}
network_backend = "cni"
network_config_dir = "{home}/net.d"
"""


class Podman(lab.Case):
    def setUp(self):
        super().setUp()
        self.host = host = images.Machine(self.scope, "host", {"subnet": "10.244.1.0/24"})
        self.outside = lab.Host(self.scope, "outside")
        host.join("uplink", self.outside, "eth0")
        host.ip("address add 192.0.2.11/24 dev uplink")
        self.outside.ip("address add 192.0.2.1/24 dev eth0")

        home = host.directory
        configuration = CONFIGURATION.format(
            home=home,
            conmon=lab.installed("podman").with_name("conmon"),
            runc=lab.installed("runc"),
            plugins=images.PLUGINS,
        )
        storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{home}/root"\nrunroot = "{home}/run"'
        host.environment["CONTAINERS_CONF"] = str(host.write("containers.conf", configuration))
        host.environment["CONTAINERS_STORAGE_CONF"] = str(host.write("storage.conf", storage))
        policy = host.write("policy.json", {"default": [{"type": "insecureAcceptAnything"}]})
        self.podman(f"load --signature-policy {policy} -i {images.write_image(home / 'image.tar')}")
        self.scope.callback(self.podman, "rm --all --force --time 0")

    def podman(self, arguments):
        return self.host.run(f"podman {arguments}")

    def start(self, name, options=""):
        """Returns its address, once it serves."""
        self.podman(
            f"run --detach --network pods --name {name} --hostname {name} {options} "
            f"{images.IMAGE} {images.SERVE}"
        )
        address = self.podman(f"inspect -f {{{{.NetworkSettings.Networks.pods.IPAddress}}}} {name}")
        lab.wait_until(lambda: self.host.attempt(who(address)).returncode == 0, name)
        return address

    def test_containers_reach_each_other_and_the_outside(self):
        a, b = self.start("a"), self.start("b")
        self.assertEqual(self.podman(f"exec a {who(b)}"), f"b sees {a}")
        self.outside.serve(7)
        self.assertEqual(self.podman("exec a nc 192.0.2.1 7"), "outside sees 192.0.2.11")
        self.assertEqual(self.host.pods(), {"a", "b"})
        self.podman("rm --force --time 0 a")
        self.assertEqual((self.host.pods(), self.host.leases()), ({"b"}, {b}))

    def test_a_container_has_the_addresses_that_it_asks_for(self):
        self.assertEqual(
            self.start("a", "--mac-address 02:00:00:00:00:0a --ip 10.244.1.50"), "10.244.1.50"
        )
        self.assertIn("02:00:00:00:00:0a", self.host.run("ip neighbour show 10.244.1.50"))

    def test_a_published_port_is_reached_from_everywhere(self):
        self.start("a", "--publish 8080:80")
        self.start("b")
        self.assertEqual(self.outside.run(who("192.0.2.11:8080")), "a sees 192.0.2.1")
        self.assertIn("a sees", self.host.run(who("127.0.0.1:8080")))
        for client in "a", "b":
            self.assertIn("a sees", self.podman(f"exec {client} {who('192.0.2.11:8080')}"))

    def test_removal_while_the_daemon_is_down_leaks_nothing(self):
        self.start("a")
        self.host.switch.terminate()
        self.host.switch.wait()
        self.podman("rm --force --time 0 a")
        self.assertEqual(self.host.leases(), set())
        self.host.start_switch()
        self.start("b")
        self.assertEqual(self.host.pods(), {"b"})
        self.assertEqual(self.host.flowtier("rule list --bridge pods").count("arp_spa"), 1)


if __name__ == "__main__":
    images.main()
