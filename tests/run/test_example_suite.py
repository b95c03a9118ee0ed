from collections import Counter

from workspace import CHECKOUT

EXAMPLE = CHECKOUT / "examples/private_suite"


def test_the_example_passes_but_for_its_known_failure(workspace):
    workspace.kconform("run", EXAMPLE, "--backend", "acme", "--out", "out").expect(0, "acme: no findings")
    results = workspace.results("out/acme.jsonl").values()
    counts = Counter((result["op"], result["status"]) for result in results)
    assert counts["softcap", "xfailed"] == 6 and counts["softcap", "passed"] > 50
    assert (counts["rms_norm", "passed"], counts["rms_norm", "unsupported"]) == (1, 3)
    assert workspace.header("out/acme.jsonl")["versions"]["acme_lib"] == "1.0.0"
