#!/usr/bin/env python3
"""Runs the examples of README.md and the two guides, and compares what they print. It needs root.

    tests/docs/examples.py target/debug/stokehold [PAGE...]

Each page gets a fresh cluster from tests/lab/lab, whose job ids start at 1. Its blocks run in order, in alice's home.

    ```console               `$ ` starts a command of alice's, and `# ` one of root's. Each has a shell of its own,
                             and a final backslash continues it. The lines beneath are its output and errors.
    ```sh file=NAME          Is saved under that name: in alice's home, or in the lab's private /etc.
    any other block          Is not run.
    <!-- cluster: ... -->    More options for the page's lab.
    <!-- varies: A B -->     In the next block's output, A and B each stand for any word.

In output, `...` stands for any text within a line, and on a line of its own for any lines. The width of a gap does not
count. A command that is shown with no output must succeed. One that only looks at the cluster is repeated until it
prints what is shown, as a person would repeat it, so an example must show a state that lasts.
"""

import argparse
import os
import pwd
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GUIDES = ["README.md", "docs/users/*.md", "docs/admin/*.md"]
PATIENCE_SECONDS = 60
# A time zone in which it is now about noon, as sacct forgets the earlier examples at midnight.
AT_NOON = f"LAB{time.gmtime().tm_hour - 12:+}"
BLOCK = re.compile(r"(?ms)^(?:<!-- varies: (?P<varies>[^\n]*) -->\n)?```(?P<info>[^\n]*)\n(?P<body>.*?)^```$")
COMMAND = re.compile(r"(?m)^(?P<prompt>[$#]) (?P<text>(?:.*\\\n)*.*)\n(?P<output>(?:(?![$#] ).*\n)*)")
ONLY_LOOKS = re.compile(
    r"(cat|condor_history|curl|grep|sacct|scontrol show|seff|sinfo|squeue|stokehold (cost|doctor|status|why))\b"
)


@dataclass
class File:
    name: str
    content: str


@dataclass
class Command:
    line: int
    user: str
    text: str
    shown: str
    varies: list[str]


def read_examples(page: Path) -> Iterator[File | Command]:
    text = page.read_text()
    for block in BLOCK.finditer(text):
        if named := re.search(r"\bfile=(\S+)", block["info"]):
            yield File(named[1], block["body"])
        elif block["info"] == "console":
            if not COMMAND.match(block["body"]):
                sys.exit(f"{page}: a console block must open with a prompt:\n{block['body']}")
            for command in COMMAND.finditer(block["body"]):
                line = text.count("\n", 0, block.start("body") + command.start()) + 1
                user = "alice" if command["prompt"] == "$" else "root"
                yield Command(line, user, command["text"], command["output"], (block["varies"] or "").split())


def squeeze(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.rstrip().splitlines()]


def matches(command: Command, printed: str) -> bool:
    gaps = {"...": ".*"} | {word: r"\S+" for word in command.varies}
    gap = "|".join(re.escape(word) for word in sorted(gaps, key=len, reverse=True))
    pattern = ""
    for line in squeeze(command.shown):
        if line == "...":
            pattern += r"(?:.*\n)*"
        else:
            pattern += "".join(gaps.get(part, re.escape(part)) for part in re.split(f"({gap})", line)) + "\n"
    return re.fullmatch(pattern, "".join(line + "\n" for line in squeeze(printed))) is not None


def save(file: File) -> None:
    alice = pwd.getpwnam("alice")
    path = Path(alice.pw_dir, file.name).resolve()
    if not any(path.is_relative_to(private) for private in [alice.pw_dir, "/etc"]):
        sys.exit(f"{file.name} is outside the lab")
    path.parent.mkdir(exist_ok=True)
    path.write_text(file.content)
    path.chmod(0o755)
    os.chown(path, alice.pw_uid, alice.pw_gid)


def execute(command: Command) -> tuple[int, str]:
    account = pwd.getpwnam(command.user)
    home = pwd.getpwnam("alice").pw_dir
    lab = os.environ["LAB_DIR"]
    environment = {
        "PATH": f"{lab}/build:{lab}/cluster/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "STOKEHOLD_SOCKET": os.environ["STOKEHOLD_SOCKET"],
        "USER": command.user,
        "HOME": account.pw_dir,
        "TZ": AT_NOON,
        "LC_ALL": "C.UTF-8",
    }
    # A file, not a pipe: a process that the command leaves behind must not hold the run open.
    with tempfile.TemporaryFile("a+", errors="replace") as output:
        status = subprocess.call(
            ["timeout", "-k2", str(PATIENCE_SECONDS), "bash", "-o", "pipefail", "-c", command.text],
            cwd=home,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=os.getgrouplist(command.user, account.pw_gid),
        )
        output.seek(0)
        return status, output.read().replace(home, "/home/alice")


def check(page: Path, command: Command) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        status, printed = execute(command)
        if matches(command, printed) and (status == 0 or command.shown):
            return
        if not ONLY_LOOKS.match(command.text) or time.monotonic() > deadline:
            sys.exit(
                f"{page}:{command.line}: {command.text}\n"
                f"--- the page shows\n{command.shown}--- it exited with {status}, and printed\n{printed}"
            )
        time.sleep(0.1)


def run_page(stokehold: Path, page: Path) -> None:
    os.umask(0o022)
    # An example of `stokehold dev` needs the daemons beside the command, and alice may be unable to read the checkout.
    build = Path(os.environ["LAB_DIR"], "build")
    build.mkdir()
    subprocess.run(["mount", "--bind", "-o", "ro", stokehold.parent, build], check=True)
    for example in read_examples(page):
        if isinstance(example, File):
            save(example)
        else:
            check(page, example)


def run_in_lab(stokehold: Path, page: Path) -> bool:
    options = shlex.split(" ".join(re.findall(r"(?m)^<!-- cluster: (.*) -->$", page.read_text())))
    lab = [str(ROOT / "tests/lab/lab"), str(stokehold), "--set", "controller.first-job-id=1", *options]
    driver = [sys.executable, str(Path(__file__).resolve()), "--in-lab", str(stokehold), str(page)]
    result = subprocess.run([*lab, "--", *driver], check=False, text=True, capture_output=True)
    passed = result.returncode == 0
    print(f"ok {page}" if passed else f"FAILED {page}\n{result.stdout}{result.stderr}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--in-lab", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("stokehold", type=Path)
    parser.add_argument("pages", nargs="*", type=Path)
    args = parser.parse_args()
    if args.in_lab:
        if "LAB_DIR" not in os.environ:
            parser.error("--in-lab would write to the host's /etc outside a lab")
        run_page(args.stokehold, args.pages[0])
        return 0
    pages = args.pages or [page for guide in GUIDES for page in sorted(ROOT.glob(guide))]
    pages = [page.resolve() for page in pages if any(isinstance(each, Command) for each in read_examples(page))]
    if not pages:
        parser.error("no page has an example")
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda page: run_in_lab(args.stokehold.resolve(), page), pages))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
