"""What the runtimes' tests share: an image, a host with the plugin, and a sandbox to run in."""

import contextlib
import hashlib
import io
import json
import os
import pathlib
import signal
import subprocess
import sys
import tarfile
import time

sys.path.append(os.path.abspath("tests/openvswitch"))
import lab

IMAGE = "localhost/web:1"
DAEMON = os.path.abspath("controller/flowtierd")
PLUGINS = [os.path.abspath("tools/cni"), str(lab.installed("host-local").parent)]
SERVE = "httpd -f -p 0.0.0.0:80 -h /www"
WHO = b'#!/bin/sh\nprintf "Content-Type: text/plain\\r\\n\\r\\n$(hostname) sees $REMOTE_ADDR"\n'
LARGE_BYTES = 8_000_000
CLONE_NEWNS, CLONE_NEWCGROUP = 0x20000, 0x2000000
# kubelet insists on these values, so it is shown files that have them.
KUBELET_SYSCTLS = {
    "kernel/keys/root_maxbytes": 25_000_000,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
}


def archive(files, links=()):
    """Each of the links leads to busybox."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            tar.addfile(entry, io.BytesIO(data))
        for name in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, "/bin/busybox"
            tar.addfile(entry)
    return output.getvalue()


def write_image(path):
    """A web server in Docker's format. /cgi-bin/who tells a client who it is, and whom it sees."""
    busybox = lab.installed("podman").parents[2] / "bin/busybox"
    layer = archive(
        {
            "bin/busybox": busybox.read_bytes(),
            "www/cgi-bin/who": WHO,
            "www/large": bytes(LARGE_BYTES),
        },
        [f"bin/{name}" for name in "cat hostname httpd nc nslookup sh sleep timeout wget".split()],
    )
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": ["sleep", "3600"], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    files = {"config.json": config, "manifest.json": manifest}
    files = {name: json.dumps(value).encode() for name, value in files.items()}
    path.write_bytes(archive(files | {"layer.tar": layer}))
    return path


def who(address):
    """A command that asks the image's server."""
    return f"timeout 10 wget -qO- http://{address}/cgi-bin/who"


class Machine(lab.Host):
    """A host with flowtierd, and the manual's network in net.d."""

    def __init__(self, scope, name, addresses, **settings):
        super().__init__(scope, name)
        self.server = self.environment["FLOWTIER_SERVER"] = f"unix:{self.directory}/flowtier.sock"
        self.start_switch()
        plugin = {
            "type": "flowtier",
            "server": self.server,
            "dataDir": f"{self.directory}/pending",
            "isGateway": True,
            "ipMasq": True,
            "capabilities": {"mac": True, "ips": True, "bandwidth": True},
            "ipam": {
                "type": "host-local",
                "dataDir": f"{self.directory}/leases",
                "ranges": [[addresses]],
                "routes": [{"dst": "0.0.0.0/0"}],
            },
        }
        plugins = [plugin | settings, {"type": "portmap", "capabilities": {"portMappings": True}}]
        (self.directory / "net.d").mkdir()
        self.write(
            "net.d/10-flowtier.conflist",
            {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins},
        )

    def write(self, name, content):
        path = self.directory / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def start_switch(self):
        self.switch = self.start(
            f"{DAEMON} --listen {self.server} --state-dir {self.directory}/state", "switch.out"
        )
        lab.wait_until(self.switch_answers, "the daemon")

    def switch_answers(self):
        if self.switch.poll() is not None:
            raise lab.Failed(self.log("switch.out"))
        return self.attempt(f"{lab.CLI} status").returncode == 0

    def flowtier(self, arguments):
        return self.run(f"{lab.CLI} {arguments}")

    def packets_by_tier(self):
        tiers = json.loads(self.flowtier("status --json"))["tiers"]
        return {tier["name"]: int(tier.get("packets", 0)) for tier in tiers}

    def pods(self):
        """The names of those that have a port."""
        ports = json.loads(self.flowtier("port list --bridge pods --json"))["ports"]
        return {each["port"].get("labels", {}).get("cni.pod") for each in ports} - {None}

    def leases(self):
        return {path.name for path in self.directory.glob("leases/pods/10.*")}


def mount(*arguments):
    subprocess.run(["mount", *map(str, arguments)], check=True)


def make_cgroups():
    """Makes a cgroup in each hierarchy. Returns them, each with what mounts its hierarchy."""
    lines = pathlib.Path("/proc/self/cgroup").read_text().splitlines()
    own = dict(line.split(":", 2)[1:] for line in lines)
    made = {}
    for line in pathlib.Path("/proc/self/mounts").read_text().splitlines():
        _, point, kind, options, *_ = line.split()
        if kind not in ("cgroup", "cgroup2"):
            continue
        # In version 2, a cgroup that has processes cannot hand its controllers on.
        below = [
            path for key, path in own.items() if key and key.split(",")[0] in options.split(",")
        ]
        group = pathlib.Path(point + "".join(below), f"flowtier-test-{os.getpid()}")
        group.mkdir()
        made[group] = ["-t", kind, "-o", options, kind, point]
        if "cpuset" in options.split(","):
            for name in "cpuset.cpus", "cpuset.mems":
                (group / name).write_text((group.parent / name).read_text())
    return made


def enter_cgroups(groups):
    """Makes them the roots of this process's hierarchies."""
    for group in groups:
        (group / "cgroup.procs").write_text("0")
    if lab.LIBC.unshare(CLONE_NEWNS | CLONE_NEWCGROUP) != 0:
        raise OSError("cannot make a cgroup namespace")
    mount("--make-rprivate", "/")
    for arguments in groups.values():
        subprocess.run(["umount", "--lazy", arguments[-1]], check=True)
        mount(*arguments)
        if "cgroup2" in arguments:
            leaf = pathlib.Path(arguments[-1], "init")
            leaf.mkdir()
            (leaf / "cgroup.procs").write_text("0")


def remove_cgroup(group):
    """Returns whether it has gone. It cannot before its last process has."""
    with contextlib.suppress(OSError):
        for directory, _, _ in os.walk(group, topdown=False):
            os.rmdir(directory)
    return not group.exists()


def shield_machine():
    """Runtimes write to fixed paths, and to sysctls that belong to the whole machine."""
    for path in "/dev/shm", "/var/cache", "/var/lib", "/var/log":
        mount("-t", "tmpfs", "none", path)
    mount("--bind", "/proc/sys/net", "/proc/sys/net")
    mount("--rbind", "/proc/sys", "/proc/sys")
    mount("-o", "remount,bind,ro", "/proc/sys")
    for name, value in KUBELET_SYSCTLS.items():
        private = pathlib.Path("/dev/shm", name.replace("/", "."))
        private.write_text(f"{value}\n")
        mount("--bind", private, f"/proc/sys/{name}")


def timed(function, *arguments):
    start = time.monotonic()
    function(*arguments)
    return time.monotonic() - start


def main():
    """As lab.main, and in cgroups that end with the script."""
    if "LAB_IS_APART" in os.environ:
        shield_machine()
        lab.main()
    groups = make_cgroups()
    child = os.fork()
    if child == 0:
        enter_cgroups(groups)
        lab.main()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: os.kill(child, signal.SIGKILL))
    _, status = os.waitpid(child, 0)
    lab.wait_until(lambda: all([remove_cgroup(group) for group in groups]), "the cgroups to empty")
    sys.exit(status != 0)
