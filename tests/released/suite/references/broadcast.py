from kconform.contract import Data, GroupOp, Rows

op = GroupOp("broadcast", shapes={"rows": Rows()}, exact=lambda case: True)


@op.rank_inputs
def inputs(case, rank, step):
    return {"x": Data((case.rows + step,))}


@op.reference
def broadcast(x, group):
    return group.each("x")[0]
