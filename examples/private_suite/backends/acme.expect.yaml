known_failures:
  - case: "softcap-*"
    where: {width: "% 8 != 0"}
    check: values
    reason: The elements after the last whole vector of 8 are copied, not squashed.
    versions: {acme_lib: "<1.1"}
