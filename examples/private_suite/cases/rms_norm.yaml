# More cases for a standard op: the sizes of this vendor's own models.
op: rms_norm
cases:
  - name: acme_models
    level: smoke
    tags: acme
    shapes: {batch: 1, seq: 3, hidden: [1536, 1540]}
    dtypes: [float16, float32]
