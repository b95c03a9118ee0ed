def present():
    return True


def setup(session):
    session.precision["exact"] = True
