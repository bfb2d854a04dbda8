"""Guests under libvirtd and QEMU, attached as docs/virtual-machines.md says."""

import http.client
import importlib
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import tempfile

sys.path.append("tests/openvswitch")
lab = importlib.import_module("lab")

ROOT = pathlib.Path(__file__).resolve().parents[2]
DAEMON = os.path.abspath("controller/flowtierd")
RUNTIMES = lab.installed("libvirtd").parents[2]
GUEST = RUNTIMES.parent / "linux-6.1"

DOMAIN = """<domain type='qemu'>
  <name>guest</name>
  <memory unit='MiB'>192</memory>
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>{kernel}</kernel>
    <initrd>/run/initramfs</initrd>
    <cmdline>console=ttyS0 quiet panic=-1 no_timer_check address=10.0.0.2/24</cmdline>
  </os>
  <features><acpi/></features>
  <devices>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
    <serial type='file'><source path='/run/console'/></serial>
    {interface}
  </devices>
</domain>"""

# So that libvirtd needs no other service, and changes nothing outside its namespaces.
QEMU_CONF = """user = "root"
group = "root"
security_driver = "none"
stdio_handler = "file"
dynamic_ownership = 0
remember_owner = 0
namespaces = []
cgroup_controllers = []
"""


def run(*command):
    subprocess.run(command, check=True)


def overlay(directory, *additions):
    scratch = tempfile.mkdtemp(dir="/run")
    for name in "upper", "work":
        os.mkdir(f"{scratch}/{name}")
    lower = ":".join(map(str, [*additions, directory]))
    options = f"lowerdir={lower},upperdir={scratch}/upper,workdir={scratch}/work"
    run("mount", "-t", "overlay", "-o", options, "overlay", directory)


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def setUpModule():
    """Installs libvirt, QEMU and the script, in this mount namespace alone."""
    overlay("/usr", RUNTIMES / "usr", RUNTIMES.parent / "qemu/usr")
    overlay("/etc")
    overlay("/var")
    run("mount", "-t", "tmpfs", "none", "/sys/fs/cgroup")
    if os.path.exists("/dev/kvm"):  # Nested, it can hang.
        run("mount", "--bind", "/dev/null", "/dev/kvm")
    for driver in pathlib.Path("/usr/lib/x86_64-linux-gnu/libvirt/connection-driver").iterdir():
        if driver.name != "libvirt_driver_qemu.so":
            driver.unlink()
    append("/etc/passwd", "libvirt-qemu:x:64055:64055::/:/bin/false\n")
    append("/etc/group", "libvirt-qemu:x:64055:\n")
    for directory in "/etc/libvirt", "/etc/flowtier":
        shutil.rmtree(directory, ignore_errors=True)
        os.mkdir(directory)
    append("/etc/libvirt/qemu.conf", QEMU_CONF)
    append("/etc/libvirt/libvirtd.conf", 'auth_unix_rw = "none"\nauth_unix_ro = "none"\n')
    run("install", ROOT / "examples/vm/ifup.sh", "/etc/flowtier/ifup")
    run("ln", "-sf", lab.CLI, "/usr/bin/flowtier")
    os.environ.update(GUEST_ROOT=str(GUEST), BUSYBOX=str(RUNTIMES / "bin/busybox"))
    run("bash", ROOT / "examples/vm/guest.sh", "/run/initramfs")


def interface_in_manual(kind):
    manual = (ROOT / "docs/virtual-machines.md").read_text()
    return re.search(f"<interface type='{kind}'>.*?</interface>", manual, re.DOTALL)[0]


class GuestCase(lab.Case):
    """A subclass sets `host` and `client`."""

    def start_libvirt(self):
        # libvirtd looks for devices in /sys, which must be that of its network namespace.
        self.host.start("unshare --mount sh -c 'mount -t sysfs none /sys; exec libvirtd'", "virt")
        lab.wait_until(lambda: self.host.attempt("virsh version").returncode == 0, "libvirtd")
        self.scope.callback(self.host.attempt, "virsh destroy guest")

    def create(self, interface):
        without_rom = interface.replace("<model", "<rom enabled='no'/><model")
        domain = DOMAIN.format(kernel=GUEST / "vmlinuz", interface=without_rom)
        (self.host.directory / "guest.xml").write_text(domain)
        self.host.run(f"virsh create {self.host.directory}/guest.xml")

    def download(self):
        connection = http.client.HTTPConnection("10.0.0.2", timeout=lab.PATIENCE)
        try:
            with self.client.inside():
                connection.request("GET", "/zeros")
            return connection.getresponse().read()
        except ConnectionRefusedError:
            return None
        finally:
            connection.close()

    def assert_serves(self):
        self.client.ip("neighbour flush all")  # Each guest has a new MAC address.
        try:
            self.client.await_ping("10.0.0.2")
        except AssertionError:
            print(pathlib.Path("/run/console").read_text(), self.ports())
            raise
        self.assertTrue(lab.wait_until(self.download, "the guest's server") == bytes(4_000_000))

    def destroy(self):
        self.host.run("virsh destroy guest")

    def kill(self):
        os.kill(int(pathlib.Path("/run/libvirt/qemu/guest.pid").read_text()), signal.SIGKILL)
        lab.wait_until(lambda: "guest" not in self.host.run("virsh list"), "libvirt to notice")

    def ports(self):
        return self.host.run(f"{lab.CLI} port list")

    def assert_leaves_nothing(self, end):
        self.assertIn("vm1", self.ports())
        end()
        lab.wait_until(lambda: "vm1" not in self.ports(), "the port to go")
        self.assertNotIn("vm1", self.host.run("ip link"))
        self.assertNotIn("52:54:00", self.host.run(f"{lab.CLI} fdb list"))


class WithoutOpenVswitch(GuestCase):
    def setUp(self):
        super().setUp()
        self.host, self.client = lab.Host(self.scope, "host"), lab.Host(self.scope, "client")
        self.daemon = self.host.start(f"{DAEMON} --state-dir state", "switch.out")
        lab.wait_until(lambda: self.host.attempt("flowtier status").returncode == 0, "flowtierd")
        self.host.join("client", self.client, "eth0")
        self.client.ip("address add 10.0.0.1/24 dev eth0")
        self.host.run("flowtier port add client")
        self.host.run("flowtier rule add 'priority=0 actions=normal'")
        self.start_libvirt()

    def test_the_script_adds_a_port_that_goes_with_its_guest(self):
        for end in self.destroy, self.kill:
            self.create(interface_in_manual("ethernet"))
            self.assert_serves()
            self.assert_leaves_nothing(end)
        self.daemon.terminate()
        self.daemon.wait()
        self.assert_fails("/etc/flowtier/ifup", self.create, interface_in_manual("ethernet"))

    def test_a_declared_port_waits_for_each_guest(self):
        self.host.run("flowtier port add vm1 --number 10 --if-absent wait")
        for _ in range(2):
            self.create(re.sub("<script.*", "", interface_in_manual("ethernet")))
            self.assert_serves()
            self.kill()
            self.assertRegex(self.ports(), r"\b10\b.*vm1|vm1.*\b10\b")


class WithOpenVswitch(GuestCase):
    def setUp(self):
        super().setUp()
        self.host = lab.Chassis(self.scope)
        self.host.add_bridge("br0")
        self.client = self.host.add_host("client", "br0", "10.0.0.1/24", port="tag=5")
        self.start_libvirt()

    def test_a_virtual_port_has_its_vlan_and_rates_and_goes_with_its_guest(self):
        for end in self.destroy, self.kill:
            self.create(interface_in_manual("bridge"))
            self.assert_serves()
            self.assertIn("ceil 100Mbit", self.host.run("tc class show dev vm1"))
            self.assertRegex(self.host.flowtier("port list --json"), r'"kbps": ?100000\b')
            self.assert_leaves_nothing(end)
            self.assertEqual(self.host.vsctl("list-ports br0"), "client")
        tiers = self.host.packets_by_tier()
        self.assertLess(10 * tiers["user"], sum(tiers.values()))

    def test_the_script_works_beside_the_database(self):
        script = pathlib.Path("/etc/flowtier/ifup").read_text().rstrip()
        server = self.host.environment["FLOWTIER_SERVER"]
        append("/etc/flowtier/br0", f"{script} --bridge br0 --tag 5 --server {server}\n")
        os.chmod("/etc/flowtier/br0", 0o755)
        self.create(interface_in_manual("ethernet").replace("ifup", "br0"))
        self.assert_serves()
        self.assert_leaves_nothing(self.kill)


class Example(lab.Case):
    def test_plain_qemu(self):
        result = subprocess.run(
            [ROOT / "examples/vm/run.sh"],
            env=os.environ | {"FLOWTIER": lab.CLI, "FLOWTIERD": DAEMON},
            capture_output=True,
            text=True,
            timeout=5 * lab.PATIENCE,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        self.assertIn("fails   the port is still there after SIGKILL", result.stdout)


if __name__ == "__main__":
    if "LAB_IS_APART" not in os.environ:  # Fetching QEMU and the kernel takes the host's network.
        fetch = 'ROOT=$0; . "$0/bazel/setup.sh"; . "$0/tests/vm/image.sh"; set_up_guest 6.1'
        run("bash", "-euo", "pipefail", "-c", fetch, ROOT)
    lab.main()
