"""Roles in folders of their own, as programs or as threads, on loopback."""

import contextlib
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from secure_vfl.jobs.member import Member
from secure_vfl.jobs.member_training import train
from secure_vfl.lab.report.model_page import model_page
from secure_vfl.net.connecting import Timeouts
from secure_vfl.stores import folders

FILES = {name: f"{name}.csv" for name in ("bank", "shop", "telco")}
ROLES = ["server", "key-holder", *FILES]
PLAIN = ["--scheme", "insecure-plain"]


class Programs:
    def __init__(self):
        self.running = {}

    def start(self, *options, roles=ROLES, timeout=3):
        for role in roles:
            command = ["-m", "secure_vfl", "run", f"f/{role}", "--json", "--wait", "60", *options]
            self.running[role] = subprocess.Popen(
                [sys.executable, *command, "--timeout", str(timeout)],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )

    def results(self):
        outputs = {role: self.running.pop(role).communicate(timeout=90) for role in [*self.running]}
        assert all(out for out, _ in outputs.values()), outputs
        assert not any("person-" in err for _, err in outputs.values())
        return {role: json.loads(out) for role, (out, _) in outputs.items()}

    def stop(self):
        for program in self.running.values():
            program.kill()
            program.communicate()
        self.running.clear()


REPORTS = []


def until_only_missing(role):
    deadline = time.monotonic() + 60
    while f"connect: waiting for {role}" not in REPORTS:
        assert time.monotonic() < deadline, REPORTS
        time.sleep(0.01)


def member(role, silence=20.0, wait=20.0):
    folder = folders.open_folder(Path("f") / role)
    return Member(folder, folder.federation.address, Timeouts(silence, wait), REPORTS.append)


@contextlib.contextmanager
def threads(*roles, silence=20.0, wait=20.0):
    """The same code as `run`, without the seconds that a process takes to start."""
    REPORTS.clear()
    members = {role: member(role, silence, wait) for role in roles}
    with ThreadPoolExecutor(len(roles)) as pool:
        yield {role: pool.submit(train, own, model_page) for role, own in members.items()}
