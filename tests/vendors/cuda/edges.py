"""Single cases at the edges of documented limits, for the CUDA and Cambricon tests."""

from dataclasses import dataclass, field

import yaml

from ..harness import run_contract

SMALL = {
    "attention": {"batch": 1, "heads": 2, "seq_q": 4, "seq_k": 4, "head_dim": 32},
    "paged_attention": {"batch": 2, "heads": 2, "seq": 20, "head_dim": 32, "block": 16},
    "rope": {"batch": 2, "seq": 3, "heads": 1, "head_dim": 8},
    "scaled_linear": {"tokens": 17, "in_features": 16, "out_features": 16},
    "grouped_linear": {"tokens": 5, "experts": 2, "in_features": 8, "out_features": 8},
    "moe_topk": {"tokens": 3, "experts": 4, "k": 2},
    "ffn": {"batch": 1, "seq": 2, "hidden": 8, "inter": 8},
}
ROWS = {"batch": 1, "seq": 2, "hidden": 16}


@dataclass
class Edge:
    backend: str
    op: str
    reason: str | None
    """Part of the reason why the case is unsupported, or None where it must pass."""
    shapes: dict = field(default_factory=dict)
    params: dict = field(default_factory=dict)
    dtype: str = "float16"
    values: str | None = None

    def entry(self, name):
        shapes = SMALL.get(self.op, ROWS) | self.shapes
        entry = {"name": name, "shapes": shapes, "dtypes": self.dtype, "params": self.params}
        return entry | ({"values": self.values} if self.values else {})


def assert_edges(install, folder, edges):
    for op in {edge.op for edge in edges}:
        entries = [edge.entry(f"edge{index}") for index, edge in enumerate(edges) if edge.op == op]
        (folder / f"{op}.yaml").write_text(yaml.safe_dump({"op": op, "cases": entries}))
    backends, ops = ({getattr(edge, key) for edge in edges} for key in ("backend", "op"))
    report = run_contract(install, sorted(backends), "standard", sorted(ops), [folder])
    results = {(each["backend"], each["case"].split("-")[1]): each for each in report.results}
    for index, edge in enumerate(edges):
        result = results[edge.backend, f"edge{index}"]
        assert result["status"] == ("unsupported" if edge.reason else "passed"), (edge, result["message"])
        assert (edge.reason or "") in result["message"], edge
