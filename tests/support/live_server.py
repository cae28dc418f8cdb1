"""A real `jointrank serve` process on a free loopback port.

with LiveServer(tmp_path, "--write-key", "secret") as server:
    httpx.get(f"{server.url}/v1/boards")
"""

import os
import re
import subprocess
import sys
import threading

import httpx

START_UP_S = 500  # the first start compiles the engines, perhaps on a crowded machine


class LiveServer:
    """`data` is its own folder. `program` is what Python runs in place of the command line."""

    def __init__(self, data, *arguments, engine="cpu", env=None, program=None):
        self.data, self.url, self.lines = data, None, []
        program = program or ["-m", "jointrank.service"]
        self._command = [sys.executable, *map(str, program), "serve", "--data", str(data)]
        self._command += ["--port", "0", "--engine", engine, *map(str, arguments)]
        self._env = os.environ | (env or {})

    @property
    def log(self):
        return "".join(self.lines)

    def start(self):
        """Start the process, or start it again, and wait until it is ready."""
        self.url, self.lines, settled = None, [], threading.Event()
        self.process = subprocess.Popen(
            self._command,
            env=self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._reader = threading.Thread(target=self._read, args=[settled], daemon=True)
        self._reader.start()
        settled.wait(START_UP_S)
        if self.url is None:
            self.kill()
            raise RuntimeError(f"the server did not start:\n{self.log}")
        self.port = int(self.url.rpartition(":")[2])
        return self

    def client(self, **options):
        return httpx.Client(base_url=self.url, **{"timeout": 120, "trust_env": False} | options)

    def stop(self):
        """Send SIGTERM, and give the exit status."""
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        return self.wait()

    def wait(self):
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self._reader.join(10)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def _read(self, settled):
        with self.process.stdout as output:
            for line in output:
                self.lines.append(line)
                if found := re.search(r"Serving .* at (https?://\S+)", line):
                    self.url = found[1]
                    settled.set()
        settled.set()
