"""Runs `snap` and `stokehold`. No secret is ever an argument, so the command lines may be logged."""

import logging
import os
import shlex
import subprocess

logger = logging.getLogger(__name__)


class Blocked(Exception):
    """Somebody has to act, and the message says how."""


class Waiting(Exception):
    """Another unit, or time, will mend it."""


class Failed(Blocked):
    """A command failed."""

    def __init__(self, command: str, said: str, output: str = "") -> None:
        super().__init__(f"{command}: {' '.join(said.split())}")
        self.said = said
        self.output = output


def run(*command: str, timeout: float | None = 1800) -> str:
    """Returns the command's standard output."""
    logger.debug("running %s", shlex.join(command))
    name = " ".join(command[:2])
    # A hook holds up every other on its machine, so it does not wait long for a controller.
    environment = {**os.environ, "STOKEHOLD_TIMEOUT": "20"}
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Failed(name, f"it took more than {timeout} s") from None
    except (OSError, ValueError) as error:
        raise Failed(name, str(error)) from None
    if done.returncode != 0:
        raise Failed(name, done.stderr or f"it ended with status {done.returncode}", done.stdout)
    return done.stdout
