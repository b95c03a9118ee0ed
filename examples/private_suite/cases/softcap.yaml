op: softcap
cases:
  - name: basic
    level: smoke
    shapes: {rows: 4, width: [16, 19]}
    params: {cap: [30, 50]}
    values: large

  - name: general
    shapes: {rows: 4, width: 16}
    sweep: [values, layouts, calls]
