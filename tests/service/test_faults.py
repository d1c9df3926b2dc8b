"""Each side as a program, killed, frozen and restarted while requests keep coming."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import serving
from serving import fetch, until


class Load:
    """Three clients, which note each answer's status, and its fault and party or its scores."""

    def __init__(self, address, rows):
        self.address, self.body, self.answers = address, {"rows": rows}, []
        self.done = threading.Event()

    def ask(self):
        while not self.done.wait(0.02):
            status, reply = fetch(self.address, "/score", self.body)
            scores = tuple(x["probability"] for x in reply.get("scores", ()))
            self.answers.append((status, reply.get("fault"), reply.get("party"), scores))

    def until(self, *wanted):
        start = len(self.answers)
        until(lambda: sum(x[: len(wanted)] == wanted for x in self.answers[start:]) > 3)


@pytest.mark.skipif(sys.platform == "win32", reason="it freezes programs by a signal")
def test_every_fault_is_named_and_the_service_comes_back_by_itself(found):
    address, running = serving.free_address(), {}

    def start(role):
        options = ["--http", address, "--timeout", "1.5"] if role == "bank" else []
        with Path(f"{role}.log").open("a") as log:
            command = [sys.executable, "-m", "secure_vfl", "serve", f"f/{role}", *options]
            running[role] = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(role):
        running[role].kill()
        running[role].wait()

    load = Load(address, found["bank"][50:53].to_dict("records"))
    with ThreadPoolExecutor(3) as pool, serving.partners(["telco"]):
        clients = [pool.submit(load.ask) for _ in range(3)]
        try:
            start("bank"), start("shop")
            load.until(200)
            running["shop"].send_signal(signal.SIGSTOP)
            load.until(504, "frozen", "shop")
            running["shop"].send_signal(signal.SIGCONT)
            load.until(200)
            kill("shop")
            load.until(503, "down", "shop")
            start("shop")
            load.until(200)
            running["bank"].send_signal(signal.SIGSTOP)
            serving.write({"telco": found["telco"][::-1]})
            running["bank"].send_signal(signal.SIGCONT)
            load.until(200)
            kill("bank")
            load.until(0)
            start("bank")
            load.until(200)
            for program in running.values():
                program.terminate()
            assert [program.wait(30) for program in running.values()] == [0, 0]
        finally:
            load.done.set()
            for role in running:
                kill(role)
    assert [client.result() for client in clients] == [None] * 3
    assert {x[0] for x in load.answers} == {0, 200, 503, 504}
    assert len({scores for status, *_, scores in load.answers if status == 200}) == 1
    logs = Path("bank.log").read_text() + Path("shop.log").read_text()
    assert "Traceback" not in logs and "person-" not in logs and logs.count(": stopped") == 2
