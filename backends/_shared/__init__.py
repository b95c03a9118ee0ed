"""What several backends share. The underscore keeps this folder from being taken for a backend."""
