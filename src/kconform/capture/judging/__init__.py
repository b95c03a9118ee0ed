"""What runs in a clean process: the verdict on a recorded call, and the files that it goes into."""
