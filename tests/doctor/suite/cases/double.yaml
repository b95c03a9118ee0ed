op: double
cases:
  - {name: sound, shapes: {width: [8, 16]}, dtypes: [fp16, fp32], params: {mode: [plain, "true", "false", twins]}}
  - {name: unclear, dtypes: fp32, params: {mode: [fatal, zeros, declined, listed]}}
