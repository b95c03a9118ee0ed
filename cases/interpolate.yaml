op: interpolate

# One axis grows and the other shrinks, neither by a whole factor.
x-small: &small {batch: 2, channels: 3, height: 5, width: 11, out_height: 8, out_width: 7}
x-modes: &modes [nearest, bilinear, bicubic]
x-filters: &filters {mode: [bilinear, bicubic], align_corners: [false, true]}
x-antialiased: &antialiased {mode: [bilinear, bicubic], antialias: true}
x-any: &any {mode: *modes, align_corners: [false, true], antialias: [false, true]}
x-formats: &formats [contiguous, channels_last]
x-each-format: &each_format {x: *formats, grad: *formats}
x-impossible: &impossible
  - {mode: nearest, align_corners: true}
  - {mode: nearest, antialias: true}

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {mode: *modes}

  - name: options
    shapes: *small
    params: {<<: *filters, antialias: [false, true]}
    exclude: [{align_corners: false, antialias: false}]

  - name: values
    shapes: *small
    params: {mode: *modes}
    values: [tiny, huge, offset, negative, outliers, tiny_grad, huge_grad]
    expand: pairwise

  - name: layouts
    shapes: *small
    params: *any
    exclude: *impossible
    layouts: {all: [channels_last, channels_last_padded, transposed, permuted, stepped, padded, offset, expanded]}
    expand: pairwise

  # Libraries keep tables of pixels and weights.
  - name: calls
    shapes: *small
    params: {mode: bilinear}
    after: [{}, {mode: bicubic}, {align_corners: true}, {antialias: true}]

  - name: inference
    shapes: *small
    params: {mode: *modes}
    layouts: {x: *formats}
    backward: false
    expand: pairwise

  # A size of 1 divides by zero under align_corners, and an unchanged size takes a short cut.
  - name: few_pixels
    shapes: &few {batch: [1, 2], channels: [1, 4], height: [1, 2, 5], width: [1, 2, 6], out_height: [1, 2, 5, 23], out_width: [1, 3, 6, 19]}
    params: *filters
    layouts: *each_format
    expand: pairwise

  - name: few_pixels
    shapes: *few
    params: *antialiased
    layouts: *each_format
    expand: pairwise

  - name: few_pixels
    shapes: {<<: *few, depth: [1, 3], out_depth: [1, 2, 7]}
    params: {mode: nearest, axes: [1, 2, 3]}
    layouts: *each_format
    expand: pairwise

  - name: one_column
    shapes: {<<: *small, out_width: 1}
    params: *antialiased

  # Kernels of their own: both axes unchanged, doubled, halved, or times 4.
  - name: whole_factors
    shapes:
      - {batch: 2, channels: 4, height: 4, width: 6}
      - {batch: 2, channels: 4, height: 4, width: 6, out_height: 8, out_width: 12}
      - {batch: 2, channels: 4, height: 8, width: 12, out_height: 4, out_width: 6}
      - {batch: 1, channels: 2, height: 3, width: 4, out_height: 12, out_width: 16}
    params: *any
    exclude: *impossible
    layouts: {x: *formats}
    expand: pairwise

  # Short cuts for an unchanged size and for whole factors, on images that are taller or wider.
  - name: short_cuts
    shapes:
      - {batch: 1, channels: 2, height: 6, width: 4, out_height: 6, out_width: 4}
      - {batch: 1, channels: 2, height: 6, width: 4, out_height: 12, out_width: 8}
      - {batch: 1, channels: 2, height: 4, width: 6, out_height: 12, out_width: 12}
      - {batch: 1, channels: 2, height: 12, width: 8, out_height: 6, out_width: 4}
    params: *any
    exclude: *impossible

  - name: ratios
    shapes: {batch: 1, channels: 2, height: [3, 12, 37], width: [7, 24, 90], out_height: [4, 18, 36], out_width: [5, 16, 33, 72]}
    params: *any
    exclude: *impossible
    layouts: *each_format
    expand: pairwise

  # In float32, some of these coordinates fall just short of a pixel's boundary.
  - name: boundaries
    shapes: {batch: 1, channels: 2, depth: 2, height: [2, 14], width: [26, 84], out_depth: 3, out_height: [46, 82], out_width: [22, 110]}
    params: {mode: nearest, axes: [1, 2, 3]}
    expand: pairwise

  # In channels-last memory, the channels fill the vectors.
  - name: channels
    shapes: {batch: [1, 2], channels: [4, 8, 17, 64, 131], height: 3, width: 5, out_height: [2, 6], out_width: [4, 10]}
    params: {mode: *modes}
    layouts: {x: channels_last, grad: *formats}
    expand: pairwise

  - name: many_planes
    shapes: {batch: [3, 35], channels: [5, 33], height: 2, width: 3, out_height: 3, out_width: 2}
    params: *any
    exclude: *impossible
    expand: pairwise

  # 16 bits cannot hold these coordinates.
  - name: long_rows
    shapes: {batch: 1, channels: 1, height: 2, width: [300, 1031, 2500], out_width: [259, 4099]}
    params: *any
    exclude: *impossible
    expand: pairwise

  - name: long_columns
    shapes: {batch: 1, channels: 2, height: [263, 2101], width: 2, out_height: 1100}
    params: {mode: *modes}
    expand: pairwise

  # A pixel's gradient, or an antialiased result, is a sum of hundreds of terms.
  - name: large_factors
    shapes: {batch: 1, channels: 2, height: 2, width: 3, out_height: 49, out_width: 70}
    params: {mode: *modes}
    layouts: {grad: [contiguous, expanded]}
    expand: pairwise

  - name: large_factors_from_corners
    shapes: {batch: 1, channels: 2, height: 2, width: 3, out_height: 25, out_width: 40}
    params: {mode: [bilinear, bicubic], align_corners: true}

  - name: thumbnails
    shapes: {batch: 1, channels: 1, height: 40, width: 700, out_height: 3, out_width: 2}
    params: *antialiased
    values: positive

  # Past the 65,535 of a launch grid's outer axes.
  - name: past_a_grid
    shapes: {batch: 3, channels: 7, height: 1, width: 2, out_height: 2, out_width: 3}
    params: {mode: *modes}
    copies: 3200
    backward: false
    expand: pairwise

  - name: long_signal
    shapes: {batch: 1, channels: 1, width: 33001, out_width: 70001}
    params: {mode: nearest, axes: 1}

  - name: no_images
    shapes: {<<: *small, batch: 0}
    params: {mode: *modes}
    dtypes: float32

  - name: double
    shapes: *small
    params: *any
    exclude: *impossible
    dtypes: float64

  # SigLIP 2 resizes its table of positions, which is channels-last.
  - name: models
    tags: models
    shapes: {batch: 1, channels: 24, height: 16, width: 16, out_height: 12, out_width: 21}
    params: {mode: bilinear, antialias: true}
    layouts: {x: channels_last}

  - name: spread
    tags: spread
    shapes: &spread {batch: 2, channels: 3, height: 5, width: 11, out_height: 8, out_width: 7}
    params:
      mode: [nearest, bilinear, bicubic]
      align_corners: [false, true]
      antialias: [false, true]
      axes: [2, 1, 3]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    params: {mode: nearest}
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    params: {mode: [nearest, bilinear, bicubic]}
    values: nan_rows
    backward: false

  - name: models_full
    level: full
    tags: models
    shapes:
      - {batch: 1, channels: 1152, height: 16, width: 16, out_height: 27, out_width: 37} # a table of positions
      - {batch: 1, channels: 3, height: 1080, width: 1920, out_height: 384, out_width: 384} # a photograph
      - {batch: 1, channels: 64, height: 64, width: 64, out_height: 128, out_width: 128} # a decoder's step
    params: *any
    exclude: *impossible
    layouts: {x: *formats}
    expand: pairwise

  - name: general_full
    level: full
    shapes: {batch: 2, channels: 8, height: 19, width: 45, out_height: 32, out_width: 28}
    params: {mode: *modes}
    sweep: [edges, odd, long, values, layouts, calls]

  # A result of more than 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 3, channels: 16, height: 9, width: 8, out_height: 65, out_width: 63}
    params: {mode: [nearest, bilinear]}
    dtypes: float16
    copies: 11000
    backward: false
