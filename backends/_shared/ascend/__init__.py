"""What the Ascend backends share: the chips, and the conventions of CANN's kernels."""
