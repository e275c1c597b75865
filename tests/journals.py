"""Journal files of the tests' own, made by systemd-journal-remote and printed by the real journalctl."""

import os
import shutil
import subprocess

import pytest

from tests.simulator.envelopes import export_entry, layout

JOURNALCTL = shutil.which("journalctl")
REMOTE = shutil.which("systemd-journal-remote", path=f"{os.environ['PATH']}:/lib/systemd")

needs_journal = pytest.mark.skipif(not (JOURNALCTL and REMOTE), reason="needs journalctl and systemd-journal-remote")


def append_to_journal(path, entries, entry_per_line=True, boot=1):
    parts = [(each, layout(each).split("\n") if entry_per_line else [layout(each)]) for each in entries]
    export = b"".join(export_entry(entry, text) for entry, texts in parts for text in texts)
    export = export.replace(b"_BOOT_ID=" + b"1" * 32, b"_BOOT_ID=" + b"%d" % boot * 32)
    subprocess.run([REMOTE, "-o", path, "-"], input=export, capture_output=True, check=True)


def journalctl(path, *args):
    command = [JOURNALCTL, "--file", path, *args]
    return subprocess.run(
        command, capture_output=True, check=True, env={"TZ": "Asia/Dubai", "LC_ALL": "C.UTF-8"}
    ).stdout


def path_with_journal(path):
    """An environment in which `journalctl` reads this file, or these, instead of the system's journal."""
    wrapper = path.with_name("journalctl")
    wrapper.write_text(f'#!/bin/sh\nexec "{JOURNALCTL}" --file "{path}" "$@"\n')
    wrapper.chmod(0o755)
    return {"PATH": f"{path.parent}:{os.environ['PATH']}"}
