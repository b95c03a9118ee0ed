known_failures:
  - case: cross_entropy-*
    where: {logits: [transposed, transposed_padded, stepped], tokens: "> 1", vocab: "> 1"}
    check: gradients
    versions: {liger-kernel: 0.8.7}
    reason: &lost_gradient >-
      Logits whose last stride is not 1 are copied inside the autograd function, where the copy does not
      require grad. The kernel then skips the gradient, and the backward returns the scaled logits instead.
  # One row or one column may count as contiguous, and is then not copied.
  - case: cross_entropy-*
    where: {logits: [transposed, transposed_padded, stepped]}
    check: gradients
    sometimes: true
    versions: {liger-kernel: 0.8.7}
    reason: *lost_gradient

  - case: cross_entropy-*
    where: {tokens: 0}
    check: raised
    message: input.numel() == 0
    versions: {liger-kernel: 0.8.7}
    reason: The check that targets are in range takes the maximum of an empty tensor.

  - &first_block
    case: cross_entropy-*
    where: {infinities: leading, vocab: "> 32768"}
    check: values
    message: got nan
    sometimes: true # the run of -inf must cover a whole block
    versions: {liger-kernel: 0.8.7}
    reason: >-
      The running maximum is still -inf after a first block of nothing but -inf, so the rescaling computes
      -inf minus -inf and the row becomes NaN.
  - <<: *first_block
    case: softmax-*
    where: {infinities: leading, hidden: "> 65536"}

  - case: cross_entropy-*
    where: {shift: ["<= -1e4", ">= 1e4"]}
    check: values
    sometimes: true
    versions: {liger-kernel: 0.8.7}
    reason: >-
      The loss is formed as log(sum) + max - target, left to right in float32, so a large maximum absorbs
      the logarithm.

  - &padding_row
    case: embedding-*
    where: {padding_idx: ">= 0"}
    check: values
    message: got 0
    versions: &tested {liger-kernel: 0.8.7}
    sometimes: true
    reason: LigerEmbedding gives zeros for padding_idx, where nn.Embedding gives that row of the table.
  - <<: *padding_row
    where: {padding_idx: "< 0"}
    check: gradients
    message: expected 0.0
    reason: LigerEmbedding does not count a negative padding_idx from the end, so that row gets a gradient.

  - case: embedding-*
    where: {d0*d1*d2*d3*d4*d5: 0}
    check: raised
    message: cannot reshape
    versions: *tested
    reason: The embedding cannot work out the width of a result with no rows.
