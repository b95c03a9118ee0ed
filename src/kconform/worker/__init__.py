"""Worker processes: where backends are imported and kernels run, so that pytest outlives them."""
