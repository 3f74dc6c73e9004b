"""Two hosts, n1 and n2, made of namespaces: each has its own network, name, disk and environment.

All of it lives in one PID namespace, so the kernel removes it however the test ends.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

SKIPPED = 77
ISOLATE = ["unshare", "--net", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]
if os.geteuid() != 0:
    ISOLATE.append("--map-root-user")


def sh(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def skip_unless_possible() -> None:
    missing = [tool for tool in ("unshare", "nsenter", "ip", "mpirun") if not shutil.which(tool)]
    probe = [*ISOLATE, "ip", "link", "add", "e0", "type", "veth", "peer", "name", "e1"]
    if missing or subprocess.run(probe, check=False).returncode != 0:
        print(f"it needs {', '.join(missing) or 'leave to make namespaces and veth links'}")
        sys.exit(SKIPPED)


class Hosts:
    """For a process under ISOLATE, which becomes n1. Each host sees its own disk at `disk`."""

    def __init__(self, scratch: Path) -> None:
        self.disk, self.agent = scratch / "disk", scratch / "agent"
        self.disks = [scratch / "n1", scratch / "n2"]
        for folder in (self.disk, *(disk / "tmp" for disk in self.disks)):
            folder.mkdir(parents=True, exist_ok=True)
        (scratch / "hosts").write_text("127.0.0.1 localhost\n10.77.0.1 n1\n10.77.0.2 n2\n")
        sh(f"mount --bind {scratch}/hosts /etc/hosts")

        n2 = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", "echo; exec sleep infinity"],
            stdout=subprocess.PIPE,
        )
        assert n2.stdout and n2.stdout.readline()
        self.n2_network = os.readlink(f"/proc/{n2.pid}/ns/net")
        self.on_n2 = f"nsenter --target {n2.pid} --net --mount --uts"
        # e0 joins the hosts. Their dead0s share a subnet, but no wire.
        sh(f"ip link add e0 type veth peer name e0 netns {n2.pid}")
        for number, enter in ((1, ""), (2, self.on_n2)):
            sh(f"""{enter} sh -ec '
                hostname n{number}
                mount --bind {scratch}/n{number} {self.disk}
                mount -t tmpfs none /dev/shm
                ip link add dead0 type veth peer name dead1
                ip address add 10.77.0.{number}/24 dev e0
                ip address add 10.78.0.{number}/24 dev dead0
                for link in lo e0 dead0 dead1; do ip link set $link up; done
                ip neighbour add 10.78.0.{3 - number} lladdr 02:00:00:00:00:01 dev dead0'""")
        self.agent.write_text(
            f'#!/bin/sh\nshift\nexec {self.on_n2} env -i PATH="$PATH" TMPDIR="$TMPDIR" sh -c "$*"\n'
        )
        self.agent.chmod(0o755)

    def start(self, ranks: int, command: list[str], interface: str = "e0") -> "Job":
        settings = {
            "plm_rsh_agent": self.agent,
            "mpi_yield_when_idle": 1,
            "pml": "ob1",
            "btl": "self,vader,tcp",
            "oob_tcp_if_include": "e0",
            "btl_tcp_if_include": interface,
        }
        line = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-np", str(ranks)]
        line += ["--host", f"n1:{ranks // 2},n2:{ranks // 2}"]
        for name, value in settings.items():
            line += ["--mca", name, str(value)]
        return Job([*line, *command], self.disk)

    def processes_on_n2(self, program: str) -> list[int]:
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                place = os.readlink(process / "exe"), os.readlink(process / "ns/net")
            except OSError:  # it has ended
                continue
            if place == (program, self.n2_network):
                found.append(int(process.name))
        return found


class Job:
    PATIENCE_SECONDS = 900

    def __init__(self, line: list[str], disk: Path) -> None:
        self.log = disk / "tmp/log"
        environment = os.environ | {"TMPDIR": str(disk / "tmp")}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                line, cwd=disk, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def await_text(self, text: str) -> None:
        deadline = time.monotonic() + self.PATIENCE_SECONDS
        while text not in self.log.read_text():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.01)

    def expect(self, exit_code: int, *texts: str) -> None:
        code, log = self.process.wait(self.PATIENCE_SECONDS), self.log.read_text()
        assert code == exit_code, f"exit code {code}, not {exit_code}:\n{log}"
        for text in texts:
            assert text in log, f"no {text!r} in:\n{log}"
