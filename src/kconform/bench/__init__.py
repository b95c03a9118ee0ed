"""`kconform bench`: timing the kernels that pass. docs/bench.md describes the method."""
