import pytest

from kconform.errors import InputError
from kconform.results.store import read_results, read_run
from kconform.results.writer import ResultsWriter, finished_ids

RUN = {"kind": "run", "format": 1, "backend": "b", "suite_hash": "1", "versions": {"torch": "2.4"}}
IDS = ["first", "second", "third"]


def result(case, status="passed"):
    return {"kind": "result", "backend": "b", "op": "o", "case": case, "dtype": "float32", "status": status}


def finish(path, resume, run=RUN):
    done = finished_ids(path)
    writer = ResultsWriter(path, run, resume)
    for case in IDS:
        if case not in done:
            writer.write(result(case))
    writer.close()
    return writer


def test_a_file_cut_at_any_byte_resumes_to_the_same_file(tmp_path):
    path = tmp_path / "b.jsonl"
    finish(path, resume=False)
    whole = path.read_bytes()
    for length in range(len(whole) + 1):
        path.write_bytes(whole[:length])
        assert finish(path, resume=True).scope.statuses == {"passed": 3}
        assert path.read_bytes() == whole, length
    assert list(tmp_path.iterdir()) == [path]


def test_resuming_replaces_what_was_not_run(tmp_path):
    writer = ResultsWriter(path := tmp_path / "b.jsonl", RUN, resume=False)
    writer.write(result("first", "crashed"))
    writer.write(result("second", "not_run"))
    writer.close()
    finish(path, resume=True)
    assert [each["status"] for each in read_results(path)] == ["crashed", "passed", "passed"]


def test_a_backend_that_could_not_start_resumes_once_it_can(tmp_path):
    ResultsWriter(path := tmp_path / "b.jsonl", {**RUN, "versions": {}, "unavailable": "no"}, False).close()
    finish(path, resume=True)
    assert read_run(path) == RUN


def test_another_library_version_is_another_run(tmp_path):
    finish(path := tmp_path / "b.jsonl", resume=False)
    with pytest.raises(InputError, match="the libraries' versions changed"):
        finish(path, resume=True, run={**RUN, "versions": {"torch": "2.5"}})


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("text", ["someone's notes", '{"some": "data"}\n'])
def test_someone_elses_file_is_left_alone(tmp_path, text, resume):
    (path := tmp_path / "b.jsonl").write_text(text)
    with pytest.raises(InputError):
        finish(path, resume)
    assert path.read_text() == text


def test_two_runs_cannot_write_one_file(tmp_path):
    first = ResultsWriter(path := tmp_path / "b.jsonl", RUN, resume=False)
    with pytest.raises(InputError, match="another run is writing"):
        ResultsWriter(path, RUN, resume=True)
    first.close()
