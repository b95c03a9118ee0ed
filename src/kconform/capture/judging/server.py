"""The process that forks a judge for each watched process, and writes the reports at the end.

It outlives the script, so that what was sent is judged however the script ends.
"""

from __future__ import annotations

import gc
import os
import pickle
import select
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from kconform.capture.judging.ledger import Ledger
from kconform.capture.options import Options
from kconform.capture.session import ENDED_WELL, results_files
from kconform.capture.spool import SpoolReader
from kconform.errors import InputError
from kconform.reports import write_folder_reports
from kconform.results.store import read_run
from kconform.results.writer import ResultsWriter
from kconform.suite.discovery import Suites


def main(options_text: str, listening: int, ending: int) -> NoReturn:
    """`ending` is a pipe that tells how the script ended, or just closes if the watch itself was killed."""
    options, listener = Options.from_text(options_text), socket.socket(fileno=listening)
    gc.freeze()
    while listening in select.select([listening, ending], [], [])[0]:
        peer, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            _judge(options, peer, ending)
        peer.close()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    listener.close()
    os.unlink(options.address)
    os.rmdir(os.path.dirname(options.address))
    # While the judges finish.
    from kconform.reports import build  # noqa: F401

    with suppress(ChildProcessError):
        while True:
            os.wait()
    _conclude(options, os.read(ending, 4096).decode(errors="replace") or "was killed")
    os._exit(0)


def _conclude(options: Options, ending: str) -> None:
    files = results_files(options)
    for path in files if ending != ENDED_WELL else ():
        # With no count of its cases, every reader takes it for a run that was cut short.
        writer = ResultsWriter(path, header := read_run(path), resume=True)
        for key in ("planned", "selection_hash"):
            header.pop(key, None)  # type: ignore[misc]
        header["watch"]["ended"] = ending
        writer.restate(header)
        writer.close()
    for note in write_folder_reports(Path(options.out), files)[1] if files else ():
        print(f"kconform: {note}", file=sys.stderr, flush=True)


def _judge(options: Options, peer: socket.socket, ending: int) -> NoReturn:
    try:
        messages = map(pickle.loads, spool := SpoolReader(peer, ending))
        if process := next(messages, None):
            ledger = Ledger(options, Suites(options.suites), process)
            for kind, ledger.calls, content in messages:
                if kind == "call":
                    ledger.add(content)
                else:
                    ledger.refused = content
            ledger.close(spool.is_whole)
    except (InputError, OSError) as error:
        print(f"kconform: the judging has stopped: {error}", file=sys.stderr, flush=True)
    except BaseException:
        traceback.print_exc()
    os._exit(0)
