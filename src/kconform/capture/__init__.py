"""Judging the calls of a live model, and running the saved ones again. Importing this loads no torch.

`live` runs in the model's processes and only copies. `judging` runs where no code of the model's has.
"""
