op: group_norm

x-small: &small {batch: 2, groups: 3, per_group: 4, height: 5, width: 6}
x-formats: &formats [contiguous, channels_last]

cases:
  - name: basic
    level: smoke
    shapes: {batch: 2, groups: 2, per_group: 3, height: 4, width: 6}

  - name: signal
    level: smoke
    shapes: {batch: 2, groups: 3, per_group: 2, width: 19}
    params: {axes: 1}
    values: small

  - name: general
    shapes: *small
    sweep: [values, calls]

  # The two formats have kernels of their own, which may take the variance in different ways.
  - name: channels_last
    shapes: *small
    values: [small, huge, offset, outliers]
    layouts: {all: channels_last}

  - name: layouts
    shapes: *small
    layouts: [channels_last, stepped, offset, expanded]

  - name: views
    shapes: *small
    params: {axes: [1, 2]}
    layouts: {all: [transposed, permuted, padded, channels_last_padded]}
    expand: pairwise

  # A usual eps is too small to show in 16 bits, on a path that loses it.
  - name: eps
    shapes: *small
    params: {eps: [1e-6, 0.1], axes: [0, 2]}
    values: [normal, small]
    layouts: {x: *formats}
    after: {eps: 1e-3}
    expand: pairwise

  - name: inference
    shapes: {<<: *small, batch: [1, 2], depth: 2}
    params: {axes: [1, 2, 3]}
    layouts: {x: *formats}
    backward: false
    expand: pairwise

  # One group is a layer norm, and one channel a group is an instance norm.
  - name: ones
    shapes: {batch: [2, 3], groups: [1, 2, 5], per_group: [1, 2, 7], depth: [1, 2], height: [1, 3], width: [1, 2, 9]}
    params: {axes: [0, 1, 2, 3]}
    layouts: {x: &views [contiguous, channels_last, channels_last_padded], grad: *views}
    expand: pairwise

  - name: one_image
    shapes: {batch: 1, groups: [1, 4], per_group: [2, 5], height: [1, 3], width: [1, 8]}
    layouts: {x: *formats, grad: *formats}
    expand: pairwise

  - name: no_images
    shapes: {<<: *small, batch: 0}

  # In channels-last memory, a vector may span several groups.
  - name: group_sizes
    shapes: {batch: 2, groups: [2, 8, 32], per_group: [1, 3, 8, 10, 16, 40], height: [2, 4], width: [3, 4]}
    layouts: {x: *formats, grad: *formats}
    expand: pairwise

  # One size in each range between those at which kernels change path.
  - name: pixels
    shapes: {batch: 1, groups: 2, per_group: [1, 3], width: [17, 32, 127, 385, 1024, 1160, 4097]}
    params: {axes: [1, 2]}
    values: [normal, heavy_end]
    layouts: {all: *formats}
    expand: pairwise

  - name: channels
    shapes:
      - {batch: 2, groups: 2, per_group: [67, 264, 1031], width: [1, 3]}
      - {batch: 2, groups: [67, 1031], per_group: 2, width: 3}
    layouts: {all: *formats}
    expand: pairwise

  - name: batches
    shapes: {batch: [17, 131, 1031], groups: 2, per_group: 3, width: [1, 4]}
    values: heavy_end
    layouts: {all: *formats}
    expand: pairwise

  # A long sum of like terms, with a mean that is far from zero.
  - name: large_groups
    shapes: {batch: 1, groups: 2, per_group: 2, height: 67, width: 72}
    values: [positive, offset]
    layouts: {all: *formats}

  # Past the 65,535 of a launch grid's outer axes, and past float16's largest count.
  - name: past_a_grid
    shapes: [{batch: 1, groups: 1, per_group: 1, width: 65539}, {batch: 16400, groups: 4, per_group: 1, width: 3}]
    params: {axes: 1}
    backward: false

  - name: double
    shapes: *small
    dtypes: float64
    values: [normal, offset]
    layouts: {all: *formats}

  # Stable Diffusion's U-Net.
  - name: models
    tags: models
    shapes: {batch: 1, groups: 32, per_group: 10, height: 8, width: 8}
    layouts: {all: *formats}

  - name: spread
    tags: spread
    shapes: &spread {batch: 2, groups: 3, per_group: 4, height: 5, width: 6}
    params: {axes: [2, 1, 0], eps: [1e-5, 1e-6, 0.1]}
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: models_full
    level: full
    tags: models
    shapes:
      - {batch: 2, groups: 32, per_group: [10, 30], height: 64, width: 64} # Stable Diffusion's U-Net
      - {batch: 1, groups: 32, per_group: 4, height: 256, width: 256} # and its decoder
      - {batch: 1, groups: 512, per_group: 1, width: 15999} # wav2vec 2.0
    params: {eps: 1e-6}
    layouts: {all: *formats}

  - name: general_full
    level: full
    shapes: {batch: 3, groups: 8, per_group: 6, depth: 2, height: 14, width: 17}
    params: {axes: [1, 2, 3]}
    sweep: all

  # More than 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 3, groups: 8, per_group: 8, height: 33, width: 31}
    dtypes: float16
    copies: 11000
    backward: false
