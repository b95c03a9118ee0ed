op: conv

x-small: &small {batch: 2, in_per_group: 4, out_per_group: 6, height: 6, width: 7, kernel_h: 3, kernel_w: 3}
x-same: &same {padding_h: 1, padding_w: 1}
x-bias: &bias {bias: [false, true]}
x-formats: &formats [contiguous, channels_last]
x-each-format: &each_format {x: *formats, weight: *formats, grad: *formats}
x-views: &views [contiguous, channels_last, channels_last_padded, padded, transposed]

cases:
  - name: basic
    level: smoke
    shapes: *small
    params: {<<: *same, bias: true}

  - name: grouped
    level: smoke
    shapes: {<<: *small, groups: 2, height: 9, kernel_w: 2}
    params: {stride_h: 2, padding_w: 2, dilation_w: 2}
    layouts: {x: channels_last}

  - name: signal
    level: smoke
    shapes: {batch: 2, groups: 8, in_per_group: 1, out_per_group: 1, width: 19, kernel_w: 4}
    params: {axes: 1, padding_w: 3, bias: true}

  - name: general
    shapes: *small
    params: *same
    sweep: values

  - name: layouts
    shapes: {<<: *small, groups: 2}
    params: {<<: *same, bias: true}
    layouts: [channels_last, channels_last_padded, stepped, offset, expanded]

  - name: views
    shapes: *small
    params: {<<: *same, bias: true}
    layouts: {all: [transposed, permuted, padded]}

  # Libraries keep plans and reordered weights. None of these options changes an operand's shape.
  - name: calls
    shapes: *small
    params: {<<: *same, bias: true}
    after: [{}, {stride_w: 2}, {padding_h: 0}, {dilation_h: 2}, {bias: false}]

  - name: inference
    shapes: {<<: *small, groups: [1, 2], kernel_h: [1, 3], kernel_w: [1, 3]}
    params: {<<: *bias, stride_w: [1, 2], padding_h: [0, 1]}
    layouts: {all: *formats}
    backward: false
    after: {}
    expand: pairwise

  # Each axis has its own options. A stride may leave pixels unread, and a window may hold only padding.
  - name: geometry
    shapes:
      {batch: 2, groups: [1, 2], in_per_group: 3, out_per_group: 2, height: [13, 14], width: [15, 16],
       kernel_h: [1, 2, 3, 5], kernel_w: [1, 2, 3, 4]}
    params:
      <<: *bias
      stride_h: [1, 2, 3]
      stride_w: [1, 2, 3, 5]
      padding_h: [0, 1, 2, 5]
      padding_w: [0, 1, 3, 4]
      dilation_h: [1, 2, 3]
      dilation_w: [1, 2, 4]
    layouts: *each_format
    expand: pairwise

  # The shapes for which libraries choose Winograd's transform, with whole and part-filled tiles.
  - name: three_by_three
    shapes:
      {batch: [1, 2], in_per_group: [3, 8, 17, 32], out_per_group: [1, 8, 20, 32], height: [4, 7, 12],
       width: [3, 8, 13], kernel_h: 3, kernel_w: 3}
    params: {<<: *bias, padding_h: [0, 1], padding_w: [1, 2]}
    layouts: {all: *formats}
    expand: pairwise

  - name: same_size
    shapes:
      - {batch: 2, in_per_group: 64, out_per_group: 64, height: 5, width: 6, kernel_h: 3, kernel_w: 3}
      - {batch: 1, in_per_group: 16, out_per_group: 16, height: 17, width: 34, kernel_h: 3, kernel_w: 3}
    params: {<<: *same, bias: true}
    layouts: {all: *formats}

  - name: halving
    shapes: {<<: *small, groups: [1, 4], in_per_group: [1, 3, 16], out_per_group: [1, 8], height: [7, 8], width: [9, 10]}
    params: {<<: [*same, *bias], stride_h: 2, stride_w: 2}
    layouts: {all: *formats}
    expand: pairwise

  # A plain matrix product, unless there is a stride or padding.
  - name: pointwise
    shapes: {batch: [1, 3], groups: [1, 2], in_per_group: [1, 2, 16, 35], out_per_group: [1, 8, 33], height: [1, 5], width: [1, 6]}
    params: {<<: *bias, stride_h: [1, 2], stride_w: [1, 2], padding_h: [0, 1], padding_w: [0, 1]}
    layouts: {x: *views, weight: *formats, grad: *formats}
    expand: pairwise

  - name: plain_pointwise
    shapes: {batch: [1, 2], groups: [1, 3], in_per_group: [2, 24], out_per_group: [8, 17], height: [1, 5], width: [1, 7]}
    params: *bias
    layouts: {x: [contiguous, channels_last, channels_last_padded], grad: [contiguous, expanded]}
    expand: pairwise

  - name: depthwise
    shapes:
      {batch: [1, 3], groups: [3, 8, 20, 32], in_per_group: 1, out_per_group: [1, 2, 3], height: [7, 9],
       width: [8, 13], kernel_h: [1, 3, 5], kernel_w: [3, 5, 7]}
    params:
      {<<: *bias, stride_h: [1, 2], stride_w: [1, 2], padding_h: [1, 2], padding_w: [3, 4], dilation_h: [1, 2], dilation_w: [1, 2]}
    layouts: *each_format
    expand: pairwise

  - name: plain_depthwise
    shapes:
      - {batch: 2, groups: [16, 35, 130], in_per_group: 1, out_per_group: 1, height: 5, width: 6, kernel_h: 3, kernel_w: 3}
    params: {<<: [*same, *bias]}
    layouts: {all: *formats}
    expand: pairwise

  # Kernels are written for one filter size and one kind of grouping, so each of those meets each option alone.
  - name: usual_filters
    shapes:
      - {batch: 2, groups: 8, in_per_group: 1, out_per_group: 1, height: 11, width: 12, kernel_h: 3, kernel_w: 3}
      - {batch: 2, groups: 8, in_per_group: 1, out_per_group: 1, height: 11, width: 12, kernel_h: 5, kernel_w: 5}
      - {batch: 2, groups: 1, in_per_group: 16, out_per_group: 16, height: 7, width: 8, kernel_h: 3, kernel_w: 3}
      - {batch: 2, groups: 1, in_per_group: 16, out_per_group: 16, height: 7, width: 8, kernel_h: 1, kernel_w: 1}
    params: {stride_h: [1, 2], stride_w: [1, 2], dilation_h: [1, 2], dilation_w: [1, 2], padding_h: 1, padding_w: 1}
    exclude: [{stride_h: 1, stride_w: 2}, {stride_h: 2, stride_w: 1}, {dilation_h: 1, dilation_w: 2}, {dilation_h: 2, dilation_w: 1}]
    backward: false

  # A group's channels may end inside a vector.
  - name: groups
    shapes:
      {batch: 2, groups: [2, 3, 8], in_per_group: [2, 4, 5, 16], out_per_group: [1, 3, 8, 16], height: [1, 4], width: 5,
       kernel_h: [1, 3], kernel_w: [1, 3]}
    params: {<<: *bias, padding_h: 1, stride_w: [1, 2], dilation_w: [1, 2]}
    layouts: *each_format
    expand: pairwise

  # With a size of 1, a tensor is in both formats at once, and its strides may say either.
  - name: ones
    shapes:
      {batch: [1, 2], groups: [1, 2], in_per_group: [1, 3], out_per_group: [1, 4], height: [1, 2, 5], width: [1, 2, 6],
       kernel_h: [1, 3], kernel_w: [1, 3]}
    params: {<<: [*same, *bias], axes: [1, 2, 3], stride_w: [1, 2]}
    layouts: {x: *views, weight: *views, grad: *formats}
    expand: pairwise

  - name: one_channel
    shapes: {<<: *small, batch: 1, in_per_group: 1}
    params: *same
    layouts: {x: *formats, weight: *formats}

  # The result has one pixel along an axis, or along all.
  - name: whole_image
    shapes:
      - {<<: *small, height: 3, width: 3}
      - {batch: 2, groups: 4, in_per_group: 1, out_per_group: 2, height: 256, width: 5, kernel_h: 256}

  - name: no_images
    shapes: {<<: *small, batch: 0}
    params: {axes: [1, 2, 3], bias: true}
    expand: pairwise

  - name: signals
    shapes:
      {batch: [1, 3], groups: [1, 2, 8], in_per_group: [1, 3, 16], out_per_group: [1, 2, 9], width: [41, 64, 131],
       kernel_w: [1, 2, 3, 4, 9]}
    params: {<<: *bias, axes: 1, stride_w: [1, 2, 3, 5], padding_w: [0, 1, 3, 12], dilation_w: [1, 2, 5]}
    layouts: {x: [contiguous, channels_last, padded], weight: *formats, grad: *formats}
    expand: pairwise

  - name: volumes
    shapes:
      {batch: [1, 2], groups: [1, 3], in_per_group: [1, 3, 8], out_per_group: [1, 4], depth: [5, 6], height: 4, width: 7,
       kernel_d: [1, 2, 3], kernel_h: [1, 3], kernel_w: [1, 2, 3]}
    params:
      {<<: *bias, axes: 3, stride_d: [1, 2, 3], stride_h: [1, 2], stride_w: [1, 2], padding_d: [0, 1, 2], padding_h: [0, 1],
       padding_w: [0, 1], dilation_d: [1, 2], dilation_w: [1, 2]}
    layouts: {x: [contiguous, channels_last, channels_last_padded], weight: *formats, grad: *formats}
    expand: pairwise

  - name: cubes
    shapes: {batch: 1, in_per_group: 16, out_per_group: 16, depth: 4, height: 4, width: 4, kernel_d: 3, kernel_h: 3, kernel_w: 3}
    params: {<<: *same, axes: 3, padding_d: 1, bias: true}
    layouts: {all: *formats}

  # The shapes for which libraries choose Fourier's transform.
  - name: large_kernels
    shapes:
      {batch: 1, groups: [1, 2], in_per_group: [1, 3], out_per_group: 2, height: 9, width: 12, kernel_h: [5, 7, 13],
       kernel_w: [5, 7, 31]}
    params: {padding_h: 3, padding_w: [10, 15], stride_h: [1, 2]}
    layouts: {all: *formats}
    expand: pairwise

  - name: long_kernels
    shapes: {batch: 2, groups: [1, 3], in_per_group: [1, 2], out_per_group: 2, width: 150, kernel_w: [17, 33, 128, 259]}
    params: {axes: 1, padding_w: 64, stride_w: [1, 16]}
    expand: pairwise

  # HuBERT's positions: long kernels over groups of several channels.
  - name: long_grouped
    shapes: {batch: 1, groups: 2, in_per_group: 3, out_per_group: 2, width: 70, kernel_w: 128}
    params: {axes: 1, padding_w: 64}

  - name: uneven_dilation
    shapes: *small
    params: {padding_h: 1, dilation_h: 1, padding_w: 2, dilation_w: 2}

  - name: pointwise_inference
    shapes: {batch: 2, in_per_group: 8, out_per_group: 5, height: 3, width: 4}
    params: {bias: true}
    backward: false

  - name: ragged_groups
    shapes: {<<: *small, groups: 3, in_per_group: 7}
    layouts: {all: channels_last}

  # Terms of one sign: a sum in 16 bits stops growing.
  - name: long_sums
    shapes: {batch: 1, in_per_group: 8200, out_per_group: 2, height: 2, width: 3}
    values: positive
    backward: false

  - name: wide_gaps
    shapes: {<<: *small, batch: 1, in_per_group: 2, out_per_group: 2, height: 9, width: 40}
    params: {padding_h: 12, dilation_h: 12, padding_w: [18, 36], dilation_w: [18, 36]}
    expand: pairwise

  # One size in each range between those at which kernels change path.
  - name: in_channels
    shapes: {batch: 1, in_per_group: [65, 136, 320, 1027, 4097], out_per_group: 2, height: 2, width: 3, kernel_w: [1, 3]}
    params: {padding_w: 1}
    values: [heavy_end, positive]
    layouts: {all: *formats}
    expand: pairwise

  - name: out_channels
    shapes: {batch: 1, in_per_group: 2, out_per_group: [65, 136, 515, 2056], height: 2, width: 3, kernel_w: [1, 3]}
    params: {padding_w: 1, bias: true}
    layouts: {all: *formats}
    expand: pairwise

  - name: batches
    shapes: {batch: [8, 17, 33, 70, 259], groups: [1, 2], in_per_group: 2, out_per_group: 2, height: 2, width: 3, kernel_w: 2}
    params: {axes: [1, 2, 3], bias: true}
    values: heavy_end
    expand: pairwise

  - name: long_axes
    shapes:
      - {batch: 1, groups: [1, 2], in_per_group: 1, out_per_group: 2, height: 2, width: [259, 1030, 4099], kernel_w: 3}
      - {batch: 1, groups: [1, 2], in_per_group: 1, out_per_group: 2, height: [259, 2051], width: 2, kernel_h: 3}
    params: {padding_w: 1, bias: true}
    values: heavy_end
    layouts: {all: *formats}
    expand: pairwise

  - name: large_image
    shapes: {batch: 1, in_per_group: 1, out_per_group: 2, height: 67, width: 130, kernel_h: 3, kernel_w: 3}
    params: {<<: *same, bias: true}

  # Past the 65,535 of a launch grid's outer axes, and of a 16-bit index.
  - name: past_a_grid
    shapes:
      - {batch: 1, in_per_group: 1, out_per_group: 1, width: 65541, kernel_w: 2}
      - {batch: 1, in_per_group: 1, out_per_group: 65539, width: 2}
      - {batch: 65539, in_per_group: 1, out_per_group: 1, width: 2, kernel_w: 2}
    params: {axes: 1}

  # The sums fit their dtype, but not a float of its width.
  - name: integers
    shapes: {<<: *small, groups: [1, 2], in_per_group: [1, 5], depth: 2}
    params: {<<: *bias, axes: [1, 2, 3], stride_w: [1, 2], padding_w: [0, 1]}
    dtypes: [int64, int32, int8, uint8]
    values: [normal, huge]
    layouts: {x: *formats}
    expand: pairwise

  - name: double
    shapes: {<<: *small, groups: [1, 2], depth: 2}
    params: {axes: [1, 2, 3], padding_w: 1, dilation_w: [1, 2], bias: true}
    dtypes: float64
    expand: pairwise

  # SigLIP's patches. 384 is no multiple of 14, so the last pixels are not read.
  - name: patches
    tags: models
    shapes: {batch: 2, in_per_group: 3, out_per_group: 24, height: 34, width: 48, kernel_h: 14, kernel_w: 14}
    params: {stride_h: 14, stride_w: 14, bias: true}
    layouts: {x: *formats}

  # Qwen2-VL's: each image of the batch is one patch of two frames.
  - name: video_patches
    tags: models
    shapes: {batch: 6, in_per_group: 3, out_per_group: 16, depth: 2, height: 14, width: 14, kernel_d: 2, kernel_h: 14, kernel_w: 14}
    params: {axes: 3, stride_d: 2, stride_h: 14, stride_w: 14}

  - name: resnet_stem
    tags: models
    shapes: {batch: 1, in_per_group: 3, out_per_group: 64, height: 16, width: 18, kernel_h: 7, kernel_w: 7}
    params: {stride_h: 2, stride_w: 2, padding_h: 3, padding_w: 3}

  - name: spread
    tags: spread
    shapes: &spread {batch: 2, in_per_group: 4, out_per_group: 6, height: 6, width: 7, kernel_h: 3, kernel_w: 3, groups: 2}
    params:
      axes: [2, 1, 3]
      stride_h: [1, 2, 3]
      stride_w: [1, 2, 3]
      padding_h: [0, 1, 2]
      padding_w: [0, 1, 3]
      dilation_h: [1, 2, 3]
      dilation_w: [1, 2, 4]
      bias: [false, true]
    dtypes: [float32, float16, bfloat16, int64, int32]
    values: all
    sweep: [ones, triples, fast_paths]

  - name: far_rows
    shapes: *spread
    layouts: [far]

  - name: nan_rows
    shapes: *spread
    values: nan_rows
    backward: false

  - name: patches_full
    level: full
    tags: models
    shapes: {batch: 2, in_per_group: 3, out_per_group: 1152, height: 384, width: 384, kernel_h: 14, kernel_w: 14}
    params: {stride_h: 14, stride_w: 14, bias: true}
    layouts: {all: *formats}

  # ResNet-50 and Stable Diffusion. Some libraries keep Winograd's transform for sizes like these.
  - name: images_full
    level: full
    tags: models
    shapes:
      - {batch: 8, in_per_group: 64, out_per_group: 64, height: 56, width: 56, kernel_h: 3, kernel_w: 3}
      - {batch: 2, in_per_group: 320, out_per_group: 320, height: 64, width: 64, kernel_h: 3, kernel_w: 3}
      - {batch: 1, in_per_group: 128, out_per_group: 3, height: 256, width: 256, kernel_h: 3, kernel_w: 3}
    params: {<<: *same, bias: true}
    layouts: {all: *formats}

  - name: signals_full
    level: full
    tags: models
    shapes:
      - {batch: 1, in_per_group: 128, out_per_group: 1280, width: 3000, kernel_w: 3} # Whisper large-v3
      - {batch: 2, groups: 16, in_per_group: 48, out_per_group: 48, width: 499, kernel_w: 128} # HuBERT's positions
      - {batch: 2, groups: 8192, in_per_group: 1, out_per_group: 1, width: 512, kernel_w: 4} # Qwen3-Next
    params: {axes: 1, padding_w: 1, stride_w: [1, 2], bias: true}
    expand: pairwise

  - name: general_full
    level: full
    shapes: {batch: 2, groups: 2, in_per_group: 16, out_per_group: 24, depth: 3, height: 14, width: 17, kernel_h: 3, kernel_w: 3}
    params: {<<: [*same, *bias], axes: [1, 2, 3]}
    sweep: [edges, odd, long, values, layouts, calls]

  # A result of more than 2^31 elements.
  - name: huge
    level: full
    shapes: {batch: 3, in_per_group: 2, out_per_group: 64, height: 33, width: 31, kernel_h: 3, kernel_w: 3}
    params: *same
    dtypes: float16
    copies: 11000
    backward: false
