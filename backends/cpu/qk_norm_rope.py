"""The norm and rotation of a packed projection."""
