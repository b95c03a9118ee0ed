from .double import make

op = make("twice")
