"""How often `kconform diff` raises an alarm between two runs of `kconform bench` on one kernel, and how
often it flags a slowdown.

    python benchmarks/timing/run.py --out FOLDER [--same 20] [--slowed 10] [--slowdown 0.25]

Every run is a command of its own, and is compared with the unchanged run before it. Use a machine that is
busy with other work. It takes up the runs that FOLDER holds already.
"""

import argparse
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

HERE = Path(__file__).parent
ANSWER = re.compile(r"^ +(\w+-\w+)-.*, (slower|faster|unclear|the same): ", re.MULTILINE)


def kconform(*arguments, **environment):
    command = [sys.executable, "-m", "kconform", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode not in (0, arguments[0] == "diff"):
        sys.exit(done.stdout + done.stderr)
    return done


def bench(out, slowdown):
    if not (sheet := out / "results.csv").exists() or "not_run" in sheet.read_text():
        arguments = (HERE / "cases.yaml", "--backend", HERE / "kernels.py", "--out", out, "--resume")
        kconform("bench", *arguments, SLOWDOWN=str(slowdown))
    return out


def show(title, comparisons):
    answers = defaultdict(Counter)
    alarms = 0
    for old, new in comparisons:
        done = kconform("diff", old, new)
        alarms += done.returncode
        for case, answer in ANSWER.findall(done.stdout):
            answers[case][answer] += 1
    print(f"{title}: diff exits 1 in {alarms} of {len(comparisons)} comparisons")
    for case, tally in sorted(answers.items()):
        print(f"  {case:18} {', '.join(f'{answer} {times}' for answer, times in tally.most_common())}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--same", type=int, default=20)
    parser.add_argument("--slowed", type=int, default=10)
    parser.add_argument("--slowdown", type=float, default=0.25)
    options = parser.parse_args()

    same, slowed, before = [], [], bench(options.out / "same-0", 0)
    for number in range(1, max(options.same, options.slowed) + 1):
        if number <= options.slowed:
            slowed.append((before, bench(options.out / f"slowed-{number}", options.slowdown)))
        if number <= options.same:
            same.append((before, before := bench(options.out / f"same-{number}", 0)))
    show("A kernel against itself", same)
    show(f"Slowed by {options.slowdown:.0%}", slowed)


if __name__ == "__main__":
    main()
