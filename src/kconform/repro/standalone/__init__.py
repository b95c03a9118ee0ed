"""The code that runs only inside a reproducer. It may use torch and the standard library, and no more."""
