"""A profile's run across hosts, on two network namespaces."""

import pytest
from cluster import Cluster

from signoff.packages import install, kconform

pytestmark = pytest.mark.libraries


def test_the_first_host_stores_the_outputs_of_every_rank(workspace):
    run = (
        "run",
        *install(workspace),
        "--feature",
        "collectives",
        "--backend",
        "acme",
        "--seed",
        3,
        "--out",
        "out",
    )
    with Cluster(workspace) as cluster:
        first, second = map(workspace.finish, [cluster.kconform(host, *run) for host in (0, 1)])
    first.expect(0, "host 1 (beta)", "acme conforms")
    second.expect(0)
    kconform("verify", workspace.root / "out", "--profile", workspace.root / "tiny").expect(0, "in 5 ops")
