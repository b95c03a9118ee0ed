from kconform.selfcheck.loading import load_known_kernels
from kconform.selfcheck.scoring import Effort, score_cases
from kconform.suite.discovery import Suites

SPECIMENS = """
import torch.distributed as dist
from kconform.selfcheck import Catalogue

catalogue = Catalogue()

@catalogue.correct("all_reduce", "right", plain=True)
@catalogue.fault("all_reduce", "not wrong at all")
def summed(x):
    dist.all_reduce(x)
    return x

@catalogue.correct("all_reduce", "not right at all")
@catalogue.fault("all_reduce", "slightly off on the last rank")
def off(x, group):
    return summed(x) * (1 + 1e-3 * group.rank())
"""


def test_specimens_run_on_a_group_and_are_scored_by_every_rule(lab):
    (lab.folder / "selfcheck").mkdir()
    (lab.folder / "selfcheck/mine.py").write_text(SPECIMENS)
    suites = Suites([lab.folder])
    mine = [each for each in load_known_kernels(suites) if each.kernel.function.__module__.endswith(".mine")]
    score = score_cases(suites, mine, [lab.case(ranks=2)], Effort(seeds=1))
    assert [fault.name for fault in score.missed] == ["not wrong at all"]
    assert set(score.faults[1].caught) == {"kconform", "assert_close", "FlashAttention"}
    assert [alarm.kernel for alarm in score.false_alarms] == ["not right at all"]
    assert not score.zeros_pass
