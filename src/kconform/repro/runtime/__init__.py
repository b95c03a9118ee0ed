"""What a reproducer runs. It carries these modules and all that they import, so they import little."""
