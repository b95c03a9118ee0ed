name: tiny-1
description: A few cases of each kind of op, for the tests of sign-off.
dtypes: [bfloat16, float16]
features:
  collectives: An op across ranks.
  deterministic: {description: The same bits., promise: deterministic}
  wide: Left unclaimed.
