# An entry without tags is in the core. Any other is required once all of its tags are claimed.
op: unary
x-all: &all [exp, log, log1p, expm1, sqrt, rsqrt, reciprocal, sin, cos, tanh, sigmoid, erf, abs, neg, floor, round]
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {d0: 3, d1: 5, d2: 67}, params: {fn: *all}}
cases:
  - {name: functions, values: [normal, tiny, small, large]}
  - {name: saturated, params: {fn: [tanh, sigmoid, erf, sqrt, rsqrt, log, floor, round]}, values: huge}
  - {name: zeros, params: {fn: [sqrt, expm1, tanh, abs]}, values: zero_rows}
  - {name: lengths, shapes: {d0: [1, 2, 7, 16, 33, 128, 255, 1024, 1025, 4097, 8200, 16385, 70001]}, params: {fn: [exp, rsqrt, neg]}}
  - {name: bands, shapes: {d0: [1, 2, 9], d1: [3, 27, 56, 99, 200, 385, 776, 1161, 3072, 6147]}, params: {fn: [exp, log, sin, sigmoid, floor]}, layouts: {x: [contiguous, transposed, padded]}}
  - {name: many_rows, shapes: {d0: 301, d1: 67}, params: {fn: [tanh, abs]}, copies: 220}
  - {name: views, shapes: {d0: 3, d1: 8, d2: 40}, layouts: {x: [transposed, permuted, padded]}}
  - {name: calls, params: {fn: tanh}, after: [{}, {fn: exp}]}
  - {name: gradients, tags: backward, backward: true, values: [normal, large]}
  - {name: gradient_calls, tags: backward, backward: true, params: {fn: tanh}, layouts: {grad: [contiguous, transposed, expanded_all]}, after: {}}
  - {name: special, tags: special_values, shapes: {d0: 64, d1: 67}, params: {fn: *all, numbers: [special, range]}}
  - {name: layouts, tags: any_layout, params: {fn: [tanh, abs]}, layouts: [stepped, offset, expanded, expanded_last, far]}
  - {name: ranks, tags: any_rank, shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 3, d5: [1, 5]}, params: {fn: exp}, layouts: {x: [contiguous, padded]}}
  - {name: scalar, tags: any_rank, shapes: {}, params: {fn: [exp, neg], rank: 0}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 3, d1: 0, d2: 5}, params: {fn: exp}}
  - {name: whole, tags: integers, dtypes: [int64, int32, int8, uint8], params: {fn: [abs, neg, sqrt], numbers: range}}
  - {name: precision, tags: float32, dtypes: float32, values: [normal, small, large]}
  - {name: precision, tags: float64, dtypes: float64}
  - {name: precise_gradients, tags: [float32, backward], dtypes: float32, backward: true}
---
op: binary
x-all: &all [add, sub, mul, div, pow, maximum, minimum, eq, lt]
x-whole: &whole [add, sub, mul, maximum, eq, lt]
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, shapes: {d0: 13, d1: 67}, params: {fn: *all}}
cases:
  - {name: functions, params: {fn: *all, numbers: [data, whole, close, wide]}}
  - {name: values, params: {fn: [add, mul, div], b_along: [all, last]}, values: [tiny, huge]}
  - {name: broadcasts, shapes: {d0: 9, d1: 40}, params: {fn: *all, a_along: [all, d0], b_along: [d1, d0, one], trimmed: [false, true]}}
  - {name: squares, shapes: {d0: 8, d1: 8}, params: {fn: [sub, mul], b_along: [d0, d1], trimmed: [false, true]}}
  - {name: middle_axes, shapes: {d0: 3, d1: 4, d2: 5, d3: 18}, params: {fn: [sub, mul], a_along: [all, d0_d2, d1_d3], b_along: [d1, d0_d3, d2_d3, d0_d1_d2]}}
  - {name: exponents, params: {fn: pow, b_along: [one, scalar], b_value: [2, 3, 0.5, -0.5, -1, -2, 0]}}
  - {name: scalars, params: {fn: [sub, div, pow, lt], a_along: [all, scalar], b_along: [all, scalar]}}
  - {name: lengths, shapes: {d0: [1, 2, 7, 16, 33, 255, 1024, 1025, 4097, 16385, 70001]}, params: {fn: [sub, mul, lt], b_along: [all, one]}}
  - {name: widths, shapes: {d0: 3, d1: [2, 17, 385, 1160, 4097, 12289]}, params: {fn: [add, div], b_along: [d1, d0]}}
  - {name: bands, shapes: {d0: [2, 9, 70], d1: [3, 27, 56, 99, 200, 385, 776, 1161, 3072, 6147]}, params: {fn: [sub, mul, div, maximum], b_along: [all, d0, d1, one]}, layouts: {a: [contiguous, transposed, padded]}}
  - {name: many_rows, shapes: {d0: 301, d1: 67}, params: {fn: sub}, copies: 220}
  - {name: views, shapes: {d0: 3, d1: 8, d2: 40}, params: {fn: [sub, div, lt], b_along: [all, last]}, layouts: {a: &views [contiguous, transposed, permuted, padded], b: *views}}
  - {name: calls, shapes: {d0: 7, d1: 7}, params: {fn: mul, b_along: [all, d1]}, after: [{}, {fn: add}, {b_along: d0}]}
  - {name: gradients, tags: backward, backward: true, params: {fn: [add, sub, mul, div, pow, maximum, minimum], b_along: [all, d0, d1, one], numbers: [data, whole]}}
  - {name: gradient_sums, tags: backward, backward: true, shapes: {d0: 4100, d1: 5}, params: {fn: [add, mul], b_along: d1}, values: positive, after: {}}
  - {name: remainders, tags: remainders, params: {fn: [remainder, floor_divide], numbers: [data, whole, close], b_along: [all, one]}}
  - {name: whole_remainders, tags: [remainders, integers], dtypes: [int64, int32, int8], params: {fn: [remainder, floor_divide], numbers: [data, wide]}}
  - {name: special, tags: special_values, params: {fn: *all, numbers: special}}
  - {name: mixed, tags: mixed_dtypes, dtypes: float32, params: {fn: [add, mul, div, lt], b_dtype: [float16, bfloat16, int64, bool], b_along: [all, last]}}
  - {name: mixed_scalars, tags: mixed_dtypes, params: {fn: [mul, div, lt], b_dtype: [float32, int64], b_along: scalar}}
  - {name: layouts, tags: any_layout, params: {fn: [sub, lt]}, layouts: [stepped, offset, expanded, expanded_last, far]}
  - {name: ranks, tags: any_rank, shapes: {d0: 2, d1: 3, d2: 4, d3: 2, d4: 3, d5: 5}, params: {fn: sub, a_along: [all, d0_d2_d4], b_along: [d1_d3_d5, scalar]}}
  - {name: no_axes, tags: any_rank, shapes: {}, params: {fn: [add, sub, div], rank: 0}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 0, d1: 5}, params: {fn: mul, b_along: [all, d1]}}
  - {name: whole, tags: integers, dtypes: [int64, int32, int8, uint8], params: {fn: *whole, numbers: [data, wide], b_along: [all, last]}}
  - {name: booleans, tags: integers, dtypes: bool, params: {fn: [add, mul, eq]}}
  - {name: precision, tags: float32, dtypes: float32, params: {fn: *all, numbers: [close, wide], b_along: [all, last]}}
  - {name: precision, tags: float64, dtypes: float64}
---
op: cast
defaults: {dtypes: [bfloat16, float16], expand: pairwise, shapes: {d0: 13, d1: 67}, params: {to: float32}}
cases:
  - {name: numbers, params: {to: float32, numbers: [data, range]}}
  - {name: lengths, shapes: {d0: [1, 7, 33, 1024, 1025, 4097, 70001]}}
  - {name: many_rows, shapes: {d0: 301, d1: 67}, copies: 220}
  - {name: views, shapes: {d0: 3, d1: 8, d2: 40}, layouts: [transposed, permuted, padded]}
  - {name: calls, after: {}}
  - {name: narrowing, tags: float32, dtypes: float32, params: {to: [bfloat16, float16], numbers: [data, range, ties]}}
  - {name: between_halves, tags: mixed_dtypes, params: {to: [bfloat16, float16], numbers: [range, ties]}}
  - {name: to_whole, tags: integers, params: {to: [int64, int32, int8, uint8, bool], numbers: [data, range]}}
  - {name: from_whole, tags: integers, dtypes: [int64, int32, int8, uint8, bool], params: {to: [float32, int64, int32, bool], numbers: range}}
  - {name: doubles, tags: float64, dtypes: float64, params: {to: [float32, int64], numbers: [range, ties]}}
  - {name: to_float8, tags: float8, params: {to: float8_e4m3fn, numbers: [data, range, ties]}}
  - {name: from_float8, tags: float8, dtypes: float32, params: {to: float32, from_float8: true, numbers: range}}
  - {name: layouts, tags: any_layout, layouts: [stepped, offset, expanded, far]}
  - {name: scalar, tags: any_rank, shapes: {}, params: {to: float32, rank: 0}}
  - {name: empty, tags: empty_inputs, shapes: {d0: 0, d1: 5}}
---
op: dropout
defaults: {dtypes: [bfloat16, float16], backward: false, expand: pairwise, tags: dropout, shapes: {d0: 9, d1: 100}, params: {p: 0.3}}
cases:
  - {name: rates, shapes: {d0: 65, d1: [127, 1024]}, params: {p: [0, 0.01, 0.5, 0.9]}}
  - {name: calls, layouts: {x: [contiguous, transposed, padded]}, after: {p: 0.1}}
  - {name: gradients, tags: [dropout, backward], backward: true, layouts: {grad: [contiguous, transposed]}, after: {}}
  - {name: precision, tags: [dropout, float32], dtypes: float32}
