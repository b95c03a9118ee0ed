"""Two hosts for a test: network namespaces with their own names, joined by a cable and to nothing else."""

import subprocess
from contextlib import ExitStack

NAMES = ("alpha", "beta")
ADDRESSES = ("10.0.0.1", "10.0.0.2")
STORE_PORT = 29500


class Cluster(ExitStack):
    """A namespace lasts as long as the process that holds it, so none can be left behind."""

    def __init__(self, workspace):
        super().__init__()
        self._workspace, self._holders = workspace, []

    def __enter__(self):
        for name in NAMES:
            hold = [
                "unshare",
                "--net",
                "--uts",
                "sh",
                "-c",
                f"echo {name} >/proc/sys/kernel/hostname; echo; cat",
            ]
            holder = self.enter_context(subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert holder.stdout.readline(), "making a network namespace needs root"
            self._holders.append(holder.pid)
        self.ip(0, f"link add cable type veth peer name cable netns {self._holders[1]}")
        for host, address in enumerate(ADDRESSES):
            for command in ("link set lo up", f"address add {address}/24 dev cable", "link set cable up"):
                self.ip(host, command)
        return self

    def on(self, host):
        """The words that make a command run there."""
        return ["nsenter", "--net", "--uts", f"--target={self._holders[host]}"]

    def ip(self, host, command):
        subprocess.run([*self.on(host), "ip", *command.split()], check=True)

    def torchrun(self, host, *arguments, processes=1):
        options = f"--nnodes 2 --node-rank {host} --nproc-per-node {processes} --master-addr {ADDRESSES[0]}"
        return self._workspace.start(
            "torch.distributed.run", *options.split(), "-m", "kconform", *arguments, prefix=self.on(host)
        )

    def kconform(self, host, *arguments):
        """Starts it as torchrun would, and spares the seconds that torchrun takes to import torch."""
        job = {
            "TORCHELASTIC_RUN_ID": "none",
            "TORCHELASTIC_RESTART_COUNT": 0,
            "GROUP_RANK": host,
            "GROUP_WORLD_SIZE": 2,
            "LOCAL_RANK": 0,
            "MASTER_ADDR": ADDRESSES[0],
            "MASTER_PORT": STORE_PORT,
        }
        variables = [f"{name}={value}" for name, value in job.items()]
        return self._workspace.start("kconform", *arguments, prefix=[*self.on(host), "env", *variables])

    def listening(self, host):
        """The address and port of each socket that listens there."""
        lines = subprocess.check_output([*self.on(host), "ss", "-Hltn"], text=True).splitlines()
        return [tuple(line.split()[3].rsplit(":", 1)) for line in lines]
