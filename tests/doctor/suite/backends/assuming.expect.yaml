known_failures:
  - {case: "double-*", where: {mode: listed}, check: values, reason: It triples.}
