name: tiny-1
description: A few cases of each kind of op, for the tests of sign-off.
dtypes: [bfloat16, float16]
features:
  collectives: An op across ranks.
  batch_invariant: {description: The same bits in any batch., promise: batch_invariant}
  wide: Left unclaimed.
