"""From cases to results: known failures, the circuit breaker and shrinking. It needs no pytest."""
