"""A disk that keeps only what was synced, as it would be found after a power cut at any moment.

Run as a script, this is the command line on the fake GPU, with a short write-ahead log that is
checkpointed often.
"""

import runpy
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


class RecordedDisk:
    """`root` is a folder that is already on the disk. Give a server `env` to record its syncs."""

    def __init__(self, folder, compiler):
        self.root, self._records, library = folder / "disk", folder / "syncs", folder / "record.so"
        self.root.mkdir(), self._records.mkdir()
        source = HERE / "record_syncs.cpp"
        build = [compiler, "-std=c++17", "-shared", "-fPIC", source, "-o", library]
        subprocess.run(build, check=True)
        self.env = {"LD_PRELOAD": str(library), "SYNC_RECORDS": str(self._records)}

    @property
    def syncs(self):
        return (self._records / "count").stat().st_size

    def restore(self, syncs, target):
        """Fill `target` with what `root` holds if the power fails after so many syncs."""
        found = (tuple(map(int, file.name.split("."))) for file in self._records.glob("*.*"))
        latest = {inode: number for number, inode in sorted(found) if number <= syncs}

        def durable(inode):
            is_synced = inode in latest
            return (self._records / f"{latest[inode]}.{inode}").read_bytes() if is_synced else b""

        def fill(folder, inode):
            folder.mkdir()
            for line in durable(inode).decode().splitlines():
                inner, kind, name = line.split(" ", 2)
                if kind == "folder":
                    fill(folder / name, int(inner))
                else:
                    (folder / name).write_bytes(durable(int(inner)))

        fill(target, self.root.stat().st_ino)


if __name__ == "__main__":
    from jointrank.service.store import sqlite, sqlite_files

    sqlite._CHECKPOINT_PAGES, sqlite._TIDY_S, sqlite_files._RESERVED_BYTES = 30, 0.01, 2**17
    runpy.run_path(str(HERE / "fake_gpu.py"), run_name="__main__")
