op: sample

# Each case is called with 8 seeds, and each copy of a row is one more draw from it.
x-small: &small {batch: 5, vocab: 13}

cases:
  - name: basic
    level: smoke
    shapes: {batch: 5, vocab: 19}
    params: {temperature: [0.7, mixed]}
    copies: 800

  - name: general
    shapes: *small
    params: {temperature: mixed}
    sweep: [edges, layouts, calls]
    copies: 120

  - name: values
    shapes: *small
    params: {temperature: mixed}
    values: [tiny, large, huge, offset, negative, outliers, flat_rows]
    copies: 120

  # Enough draws to see an error of a percent or two.
  - name: fit
    shapes: {batch: 2, vocab: 12}
    params: {temperature: 0.8}
    copies: 32000

  # Near 0, scaled logits overflow 16 bits. Far above 1, every token is as likely.
  - name: temperatures
    shapes: {batch: 4, vocab: 70}
    params: {temperature: [0, 1e-4, 0.02, 100], shift: [0, -200], ties: [false, true]}
    expand: pairwise
    copies: 100

  - name: cold
    shapes: {batch: 4, vocab: 70}
    params: {temperature: 1e-4, shift: 20}
    copies: 10

  # A large finite number in place of -inf lets masked tokens back in.
  - name: hot
    shapes: {batch: 4, vocab: 70}
    params: {temperature: 1e4, masked: scattered}
    copies: 10

  # Where rows are alike, noise that they share or that moves with the seed shows most.
  - name: alike
    shapes: {batch: 1, vocab: [2, 40]}
    params: {spread: 0}
    copies: 1500

  # A single request, as most samplers are tried.
  - name: one_row
    shapes: {batch: 1, vocab: [40, 5000]}
    params: {temperature: [0, 0.5], masked: [none, all_but_one], lead: 30}
    expand: pairwise

  - name: masked
    shapes: {batch: 5, vocab: [50, 2100]}
    params: {temperature: mixed, masked: [scattered, leading, trailing, most, all_but_one], floor: [none, -1e4]}
    expand: pairwise
    copies: 24

  # The leader is often the last token or the first, and holds about half of the mass.
  - name: widths
    shapes: {batch: 3, vocab: [129, 1025, 4100]}
    params: {lead: 9, temperature: 0.9}
    copies: 50

  - name: slices
    shapes: {batch: 3, vocab: 1100}
    params: {lead: 9, temperature: mixed}
    layouts: {all: padded}
    copies: 10

  # Several tiles of like tokens: noise that repeats from tile to tile, or has too few bits.
  - name: flat
    shapes: {batch: 1, vocab: 9001}
    params: {spread: 0.5}
    copies: 120

  # Many tokens, each e^-10 times as likely as the leader: a 16-bit sum or uniform number loses them.
  - name: tail
    shapes: {batch: 1, vocab: 2000}
    params: {spread: 0, lead: 10}
    copies: 400

  # More rows than the 65,535 of a launch grid's outer axes.
  - name: many_rows
    shapes: {batch: 7, vocab: 3}
    params: {temperature: mixed}
    copies: 9400

  - name: models
    tags: models
    # Qwen3
    shapes: {batch: 2, vocab: 151936}
    params: {temperature: 0.6, lead: 13}
    dtypes: [float16, bfloat16]
    copies: 4

  # One uniform float32 in 2^24 is 0, which makes infinite noise. Then a masked token wins, or any token does.
  - name: rare_noise
    tags: models
    shapes: {batch: 1, vocab: 131072}
    params: {masked: scattered, lead: 120}
    dtypes: float32
    copies: 96

  - name: spread
    tags: spread
    shapes: &spread {batch: 5, vocab: 13}
    params:
      temperature: [1, mixed, 0]
      spread: [2, 0, 0.5]
      ties: [false, true]
      masked: [none, scattered, leading, trailing, most, all_but_one]
    values: all
    sweep: [ones, triples, fast_paths]
    copies: 4

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: general_full
    level: full
    shapes: {batch: 5, vocab: 300}
    params: {temperature: [0.7, mixed], masked: [none, scattered, most], ties: [false, true]}
    sweep: all
    copies: 100

  - name: fit_full
    level: full
    shapes: {batch: 2, vocab: 12}
    params: {temperature: 0.8}
    copies: 1000000

  - name: models_full
    level: full
    tags: models
    shapes: {batch: 5, vocab: [32000, 128256, 262208]}
    params: {temperature: mixed, lead: [none, 14], masked: [none, most]}
    expand: pairwise
    copies: 50

  # Tokens that are e^-18 times as likely as the leader: noise made of 24-bit uniform numbers loses them.
  - name: tail_full
    level: full
    tags: models
    shapes: {batch: 1, vocab: 200000}
    params: {spread: 0, lead: 18}
    dtypes: float32
    copies: 4000
