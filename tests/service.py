"""Runs servers, workers and clients as real processes, on loopback ports that it holds."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from driver import TUNE, children_of, tune, tune_json, wait_until

WORKER = str(Path(TUNE).with_name("tune-worker"))
TLS = ["--tls-cert", "keys/server.crt", "--tls-key", "keys/server.key", "--tokens", "keys/tokens"]
ENDLESS = 10**6


def own_token_file():
    return Path.home() / ".tunesmith/token"


def own_token():
    return own_token_file().read_text().strip()


class Process:
    def __init__(self, command, name, **options):
        self._output, self._log = Path(f"{name}.out").resolve(), Path(f"{name}.log").resolve()
        with self._output.open("w") as output, self._log.open("w") as log:
            self.popen = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=log, **options
            )
        self.pid = self.popen.pid

    def log(self):
        return self._log.read_text(errors="replace")

    def says(self, text, times=1):
        wait_until(lambda: self.log().count(text) >= times or self.popen.poll() is not None)
        assert self.log().count(text) >= times, self.log()
        return self

    def send(self, number):
        self.popen.send_signal(number)

    def ends(self, status=0):
        """Returns what it printed as JSON, if anything."""
        assert self.popen.wait(timeout=300) == status, self.log()
        return json.loads(self._output.read_text() or "null")

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def freeze_child(self):
        """Holds a worker in the middle of its next job, or of the one that it has."""
        (child,) = wait_until(lambda: children_of(self.pid))
        os.kill(child, signal.SIGSTOP)
        return child


class Service:
    """One server's address and database, which outlast any one server process."""

    def __init__(self):
        self._processes = []
        self._sockets = []
        self.port, self._metrics_port = self.reserve_port(), self.reserve_port()
        self.address = f"127.0.0.1:{self.port}"
        self.site = f"127.0.0.1:{self._metrics_port}"
        self.flags = ["--server", self.address]

    def reserve_port(self):
        """Nothing else gets the port while no server listens, and so nothing else is dialled."""
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self._sockets.append(holder)
        return holder.getsockname()[1]

    def start(self, *command, **options):
        self._processes.append(Process(command, f"process-{len(self._processes)}", **options))
        return self._processes[-1]

    def serve(self, *flags, **options):
        places = ["--listen", self.address, "--metrics", self.site]
        command = [TUNE, "serve", "--db", "team.db", "--lease", "10m", "--json", *places, *flags]
        return self.start(*command, **options).says("listening on")

    def serve_with_tls(self):
        tune("credentials", "keys", "--host", "tuning.example")
        return self.serve(*TLS)

    def flags_of(self, role):
        return [*self.flags, "--tls-ca", "keys/server.crt", "--token-file", f"keys/{role}.token"]

    def work(self, *flags):
        return self.start(WORKER, *self.flags, "--threads", 1, *flags).says("working for")

    def tune(self, model, trials, *flags):
        budget = ["--trials", trials, "--no-early-stop", "--wait", "5m"]
        return self.start(TUNE, model, "--json", *self.flags, *budget, *flags)

    def workers(self):
        return tune_json("workers", *self.flags, "--wait", "5m")["workers"]

    def get(self, path, **headers):
        """Returns the status and the text of a page."""
        with closing(HTTPConnection("127.0.0.1", self._metrics_port, timeout=120)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metrics(self):
        lines = self.get("/metrics")[1].splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line.startswith("tunesmith_"))
        return {name.removeprefix("tunesmith_"): float(value) for name, value in samples}

    def total(self, *gauges):
        return sum(value for name, value in self.metrics().items() if name.startswith(gauges))

    def query(self, sql):
        with closing(sqlite3.connect("file:team.db?mode=rw", uri=True, timeout=120)) as database:
            return database.execute(sql).fetchall()

    def trial_ids(self):
        return {id for (id,) in self.query("SELECT id FROM trials")}

    def await_rows(self, sql, count):
        wait_until(lambda: len(self.query(sql)) == count)

    def await_trials(self, count=1):
        """Waits for so many more to be stored, and returns all the ids."""
        wanted = len(self.trial_ids()) + count
        wait_until(lambda: len(self.trial_ids()) >= wanted)
        return self.trial_ids()

    def assert_holds_each_once(self, trials):
        """The database has so many candidates, none of them twice, and none is blamed."""
        assert self.query("SELECT DISTINCT outcome FROM trials") == [("ok",)]
        firsts = self.query("""SELECT key, schedule FROM trials
            WHERE timing = 'brief' OR (timing = 'long' AND schedule = anchor)""")
        assert len(firsts) == len(set(firsts)) == trials

    def close(self):
        for process in reversed(self._processes):
            with suppress(ProcessLookupError):
                process.kill()
            print(process.popen.args, process.log(), sep="\n")
        for holder in self._sockets:
            holder.close()
