"""One watch, as the process that started it sees it. This loads no torch."""

from __future__ import annotations

import dataclasses
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import kconform
from kconform.capture.options import LEAST_MEMORY, VARIABLE, Options
from kconform.errors import InputError, Place
from kconform.reports.watched import PRIVACY, Watched
from kconform.results.files import refuse_existing
from kconform.results.store import read_run
from kconform.text import clean, slug
from kconform.worker.process import MALLOC_TUNING, usable_cores

ENDED_WELL = "ended"
_STARTUP = Path(__file__).parent / "live" / "startup"
_LAUNCH = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from kconform.capture.judging.server import main; main(sys.argv[2], *map(int, sys.argv[3:]))"
)
# A socket's whole path must fit in about 100 bytes.
_LONGEST_FOLDER = 70


def results_files(options: Options) -> list[Path]:
    """Those of this watch. The other ranks of a job may have watches of their own in the folder."""
    found = []
    for path in sorted(Path(options.out).glob("*.jsonl")):
        with suppress(InputError):
            if read_run(path).get("watch", {}).get("id") == Path(options.address).parent.name:
                found.append(path)
    return found


class WatchSession:
    """Starts the judges' server. Raises InputError before anything is started."""

    def __init__(self, options: Options, cases: Path | None = None) -> None:
        _check(options, cases)
        self._cases, self._shown_out = cases, Path(options.out)
        is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_FOLDER
        folder = tempfile.mkdtemp(prefix="kconform-", dir=None if is_short else "/tmp")
        self.options = dataclasses.replace(
            options, out=os.path.abspath(options.out), address=os.path.join(folder, "judges")
        )
        theirs, self._ending = os.pipe()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.setblocking(True)
            listener.bind(self.options.address)
            listener.listen(socket.SOMAXCONN)
            self._server = self._start_server(listener.fileno(), theirs)
        os.close(theirs)
        print(clean(f"kconform: watching, into {options.out}. {PRIVACY}"), file=sys.stderr, flush=True)

    @property
    def variables(self) -> dict[str, str]:
        """With these in its environment, a Python process is watched from when it imports torch."""
        paths = [str(_STARTUP), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {VARIABLE: self.options.as_text(), "PYTHONPATH": os.pathsep.join(paths)}

    def finish(self, ending: str = ENDED_WELL) -> Watched:
        """Waits for the verdicts and the reports. `ending` completes "The script ..."."""
        with suppress(OSError):
            os.write(self._ending, ending.encode(errors="replace")[:1000])
        os.close(self._ending)
        status = self._server.wait()
        files = [self._shown_out / each.name for each in results_files(self.options)]
        watched = Watched(files)
        if ending != ENDED_WELL and not files:
            watched.notes.append(f"The script {ending}.")
        if status:
            watched.notes.append(f"The process that judges the calls exited with code {status}.")
        if self._cases:
            # It loads torch.
            from kconform.capture.case_file import write_cases

            watched.notes.append(write_cases(files, self.options, self._cases))
        return watched

    def _start_server(self, listener: int, ending: int) -> subprocess.Popen[bytes]:
        paths = [*sys.path, str(Path(kconform.__file__).parents[1])]
        arguments = [json.dumps(paths), self.options.as_text(), str(listener), str(ending)]
        inherited = {name: value for name, value in os.environ.items() if name != VARIABLE}
        threads = {"OMP_NUM_THREADS": str(max(1, min(4, usable_cores() // 2))), "OMP_WAIT_POLICY": "passive"}
        return subprocess.Popen(
            # Without site, no sitecustomize or .pth file can bring the model's kernels in.
            [sys.executable, "-S", "-c", _LAUNCH, *arguments],
            pass_fds=[listener, ending],
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            env={"GLIBC_TUNABLES": MALLOC_TUNING, **inherited, **threads},
        )


def _check(options: Options, cases: Path | None) -> None:
    out, label = Path(options.out), options.label
    if options.memory < LEAST_MEMORY or options.disk < 1:
        raise InputError(f"the memory budget must be at least {LEAST_MEMORY} MiB, and that of the disk 1 MiB")
    if cases:
        refuse_existing(cases)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make this folder: {error.strerror}", Place(out)) from None
    if not os.access(out, os.W_OK | os.X_OK):
        raise InputError("this folder cannot be written to", Place(out))
    rank = os.environ.get("RANK", "")
    names = [f"{label}-rank{rank}"] if rank.isdecimal() else [label, f"{label}-rank0"]
    for path in (out / f"{slug(name)}.jsonl" for name in names):
        if path.exists():
            raise InputError("holds an earlier run: give another --out or --label", Place(path))
