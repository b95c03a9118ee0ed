from .gate import make

op = make("twin")
