from kconform.selfcheck import Catalogue

from ..backends.right import cosine

catalogue = Catalogue()
catalogue.correct("cosine", "in float32", plain=True)(cosine)


@catalogue.fault("cosine", "the gain is lost", when=lambda case: case.rows > 1)
def without_gain(gain, **arguments):
    return cosine(gain=gain * 0 + 1, **arguments)
