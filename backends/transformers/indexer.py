"""The sparse indexer."""
