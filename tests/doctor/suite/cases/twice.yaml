op: twice
cases:
  - {name: widths, shapes: {width: [5, 7, 8, 16]}, dtypes: fp32}
  - {name: widths, shapes: {width: [5, 7]}, dtypes: fp32, params: {mode: odd}}
  - {name: broken, shapes: {width: 32}, dtypes: fp32, params: {mode: raises}}
  - {name: sound, dtypes: fp32, params: {mode: "true"}}
