"""Each assumption's text says what an examination should make of it."""

import os

import kconform
from kconform import Backend, Unsupported, assume

backend = Backend("assuming")
WRONG = ("false", "twins", "listed")
DECLINED = "a declined case shows nothing"


@backend.kernel("double")
def double(x, mode):
    assume("every case rests on this")
    if mode == "declined":
        assume(DECLINED)
        raise Unsupported("declined")
    if mode != "plain":
        kconform.assume(f"mode {mode}")
    if mode == "twins":
        assume("the other twin")
    if mode == "fatal":
        os._exit(9)
    if x.is_complex():
        assume(f"no case has {x.dtype}")
    return x * (0 if mode == "zeros" else 3 if mode in WRONG else 2)


@backend.kernel("twice")
def twice(x, mode):
    if mode == "odd":
        assume("the kernel's own fault hides this")
    if mode == "true":
        assume("an op's own judge passes this")
    if mode == "raises":
        raise TypeError("unexpected keyword")
    return x * (3 if x.shape[1] % 2 else 2)
