"""Several hosts on one machine: network namespaces on a bridge of their own, with no route to anywhere else.

Each host has its own name, address, home, cache and Ray folder. Every command on a host runs under strace, so that
`strays` can name any address that was used and is none of the hosts'.
"""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path

from cluster.ray.embedded import quiet_environment
from tests.support.helpers import COMMAND, ROOT, json_lines, wait_for
from tests.support.loopback import IMPATIENT, NODE_BYTES, START_NODE, STORE_BYTES

# This range is reserved for documentation. `desk` is the user's own machine, which is no part of the Ray cluster.
ADDRESSES = {
    name: f"192.0.2.{number}" for number, name in enumerate(("head", "node-a", "node-b", "node-c", "store", "desk"), 1)
}
DASHBOARD = f"http://{ADDRESSES['head']}:8265"
METRICS_PORT = 8080
S3_QUERY = f"?endpoint_override={ADDRESSES['store']}:8333&scheme=http&region=us-east-1"
WEED = shutil.which("weed", path=f"{ROOT / '.venv' / 'seaweedfs' / 'bin'}{os.pathsep}{os.environ['PATH']}")

_TRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-esignal=none", "-etrace=connect,sendto,sendmsg,sendmmsg"]
_ADDRESS_IN_TRACE = re.compile(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"')
# `ip netns exec` gives each command mounts of its own, so these change nothing for the rest of the machine.
_ENTER = """
hostname "$1"
mount --bind "$2/hosts" /etc/hosts
mount --bind "$2/nsswitch.conf" /etc/nsswitch.conf
mount --bind "$2/$1/ray" "$2/ray"
shift 2
exec "$@"
"""


def why_no_hosts():
    """Says what this machine lacks for hosts of its own. It is empty if they can be made."""
    if missing := [program for program in ("ip", "tc", "strace", "unshare") if not shutil.which(program)]:
        return f"{missing[0]} is not installed"
    if not WEED:
        return "SeaweedFS is not installed"
    name = f"misfuse-{secrets.token_hex(3)}"
    if subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
        return "network namespaces cannot be made here"
    subprocess.run(["ip", "netns", "delete", name], check=True)
    return ""


class Hosts:
    """A context manager. On the way out it ends every process on the hosts, and removes the namespaces."""

    def __init__(self, **variables):
        self._variables = variables
        self._prefix, self._secret = f"misfuse-{secrets.token_hex(3)}", secrets.token_hex(16)
        self._addresses = {}
        self._children = []

    def __enter__(self):
        with ExitStack() as stack:
            self._cleanup = stack
            self.folder = Path(tempfile.mkdtemp(prefix="hosts-", dir="/tmp"))  # Ray's sockets need a short path
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            stack.callback(lambda: [child.wait() for child in self._children])
            (self.folder / "ray").mkdir()
            (self.folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
            names = {"localhost": "127.0.0.1", **ADDRESSES}
            (self.folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))
            self._add_namespace("switch")
            self._ip("switch", "link", "add", "name", "bridge0", "up", "type", "bridge")
            for name, address in ADDRESSES.items():
                self.add_host(name, address)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _namespace(self, host):
        return f"{self._prefix}-{host}"

    def _ip(self, host, *arguments):
        subprocess.run(["ip", "-n", self._namespace(host), *arguments], check=True)

    def _add_namespace(self, host):
        subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
        self._cleanup.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(host)])
        self._cleanup.callback(self.end_processes, host)

    def add_host(self, host, address):
        self._addresses[host] = address
        self._add_namespace(host)
        self._ip("switch", "link", "add", host, "type", "veth", "peer", "eth0", "netns", self._namespace(host))
        self._ip("switch", "link", "set", host, "master", "bridge0", "up")
        self._ip(host, "address", "add", f"{address}/24", "dev", "eth0")
        for link in ("eth0", "lo"):
            self._ip(host, "link", "set", link, "up")
        for name in ("ray", "cache", "tmp"):
            (self.folder / host / name).mkdir(parents=True)

    def _environment(self, host):
        """Nothing is inherited, so no proxy, package index or key of this machine's reaches a host."""
        home = self.folder / host
        environment = quiet_environment(home)
        del environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]  # which holds Ray to loopback
        return environment | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(Path(__file__).with_name("quiet_site")),
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": str(home / "tmp"),
            "MISFUSE_CACHE": str(home / "cache"),
            "MISFUSE_TEST_HOST_ADDRESS": self._addresses[host],
            # With keys, a region and this switch, the AWS library in PyArrow asks no metadata service for anything.
            "AWS_ACCESS_KEY_ID": "misfuse",
            "AWS_SECRET_ACCESS_KEY": self._secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            **IMPATIENT,
            # On a busy machine the dashboard takes longer to start than Ray allows.
            "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "180",
            "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "180",
            **self._variables,
        }

    def _command(self, host, command):
        trace = self.folder / f"{host}-{secrets.token_hex(4)}.trace"
        enter = ["ip", "netns", "exec", self._namespace(host), "unshare", "--uts", "sh", "-ec", _ENTER, "sh"]
        return list(map(str, [*enter, host, self.folder, *_TRACE, "-o", trace, *command]))

    def start(self, host, *command, **variables):
        """Starts a command in the background. The process gains the paths `output` and `errors`."""
        output = self.folder / f"{host}-{len(self._children)}.out"
        errors = output.with_suffix(".err")
        with output.open("w") as stdout, errors.open("w") as stderr:
            process = subprocess.Popen(
                self._command(host, command),
                env=self._environment(host) | variables,
                cwd=self.folder / host,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,  # Linux shares a busy machine out by session, and one is too little for all
            )
        process.output, process.errors = output, errors
        self._children.append(process)
        return process

    def run(self, host, *command, **variables):
        process = self.start(host, *command, **variables)
        process.wait(300)
        return subprocess.CompletedProcess(
            command, process.returncode, process.output.read_text(), process.errors.read_text()
        )

    def misfuse(self, *arguments, **variables):
        return self.run("desk", *COMMAND, *arguments, **variables)

    def status(self, corpus, *flags):
        done = self.misfuse("status", "--json", *flags, MISFUSE_CORPUS=corpus)
        assert done.returncode == 0, done.stderr
        return json_lines(done)

    def start_store(self):
        """Starts SeaweedFS with one bucket, and gives the URI of a corpus in it."""
        home = self.folder / "store"
        keys = [{"accessKey": "misfuse", "secretKey": self._secret}]
        identity = {"name": "misfuse", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        flags = [f"-ip={ADDRESSES['store']}", "-dir=/tmp", "-master.telemetry=false", "-master.telemetry.url="]
        flags += ["-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
        flags += ["-s3", "-s3.config=/tmp/s3.json", "-s3.port.iceberg=0"]
        # Its sockets have fixed names in /tmp, so it gets a /tmp of its own. That may hide the program's own path.
        script = 'exec 3<"$0"; mount --bind "$HOME" /tmp; HOME=/tmp TMPDIR=/tmp exec /proc/self/fd/3 "$@"'
        server = self.start("store", "sh", "-ec", script, WEED, "server", *flags)
        _wait_to_print(server, server.errors, "Start Seaweed S3 API Server")
        create = "import sys, pyarrow.fs; pyarrow.fs.FileSystem.from_uri(sys.argv[1])[0].create_dir('bucket')"
        uri = f"s3://bucket{S3_QUERY}&allow_bucket_creation=true"
        wait_for(lambda: self.run("desk", sys.executable, "-c", create, uri).returncode == 0)
        return f"s3://bucket/night{S3_QUERY}"

    def start_head(self):
        flags = ["--num-cpus=0", "--include-dashboard=true", f"--temp-dir={self.folder / 'ray'}"]
        return self._start_ray("head", "head", *flags)

    def start_node(self, host, cpus, gpus=0):
        sizes = [f"--num-cpus={cpus}", f"--num-gpus={gpus}", f"--memory={NODE_BYTES}"]
        return self._start_ray(host, f"{ADDRESSES['head']}:6379", *sizes)

    def _start_ray(self, host, role, *flags):
        common = [f"--object-store-memory={STORE_BYTES}", f"--metrics-export-port={METRICS_PORT}"]
        node = self.start(host, START_NODE, role, ADDRESSES[host], *flags, *common)
        _wait_to_print(node, node.output, "Ray runtime started")
        return node

    def metrics(self):
        """Gives what the head's metrics endpoint shows. The driver of a job runs there."""
        fetch = (
            "import os, sys, urllib.request as web;"
            "token = {'Authorization': 'Bearer ' + os.environ['RAY_AUTH_TOKEN']};"
            "print(web.urlopen(web.Request(sys.argv[1], headers=token), timeout=30).read().decode())"
        )
        return self.run("desk", sys.executable, "-c", fetch, f"http://{ADDRESSES['head']}:{METRICS_PORT}").stdout

    def partition(self, host):
        """Drops all packets to and from a host. Its link stays up, so nothing tells it or the others."""
        self._ip("switch", "link", "set", host, "nomaster")

    def heal(self, host):
        self._ip("switch", "link", "set", host, "master", "bridge0")

    def slow(self, host, rate):
        """Limits a host's link to a rate such as "256kbit", in both directions. Packets queue for up to a second."""
        limit = ["root", "tbf", "rate", rate, "burst", "4kb", "latency", "1s"]
        for namespace, link in ((host, "eth0"), ("switch", host)):
            subprocess.run(
                ["tc", "-n", self._namespace(namespace), "qdisc", "replace", "dev", link, *limit], check=True
            )

    def kill(self, host):
        """Cuts a host's power: it closes no connection, and says goodbye to nobody."""
        self.partition(host)
        self.end_processes(host)

    def pids(self, host):
        found = subprocess.run(["ip", "netns", "pids", self._namespace(host)], capture_output=True, text=True)
        return list(map(int, found.stdout.split()))

    def end_processes(self, host):
        """Only this object starts processes in its namespaces."""
        while pids := self.pids(host):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def addresses_used(self):
        """Gives each host with each address that one of its processes has connected or sent to, or tried to."""
        used = set()
        for trace in self.folder.glob("*.trace"):
            for text in set(_ADDRESS_IN_TRACE.findall(trace.read_text())):
                used.add((trace.stem.rpartition("-")[0], text.removeprefix("::ffff:")))
        return used

    def strays(self):
        return {(host, address) for host, address in self.addresses_used() if not _is_ours(address)}

    def plant_stray(self):
        """Has node-a connect to a further host on the bridge, which is not one of ADDRESSES. Gives that stray."""
        self.add_host("decoy", address := "192.0.2.99")
        listen = f"import socket; server = socket.create_server(('{address}', 9000)); print('up'); server.accept()"
        server = self.start("decoy", sys.executable, "-c", listen)
        _wait_to_print(server, server.output, "up")
        self.run("node-a", sys.executable, "-c", f"import socket; socket.create_connection(('{address}', 9000))")
        return "node-a", address


def _is_ours(address):
    return address in ADDRESSES.values() or ip_address(address).is_loopback or ip_address(address).is_unspecified


def _wait_to_print(process, path, words):
    wait_for(lambda: words in path.read_text() or process.poll() is not None, 180)
    assert process.poll() is None, process.output.read_text() + process.errors.read_text()
