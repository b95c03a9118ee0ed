"""The merge of partial attention."""
