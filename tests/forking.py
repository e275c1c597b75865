"""Runs the command in a fork of a process that has imported it, which takes a fraction of the time of a new Python.

Each run is still a process of its own, with real pipes, its own environment and a real exit status.
"""

import gc
import importlib
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

_MOST_REQUEST_BYTES = 1 << 20
_MOST_SECONDS = 120
# What changes a file's name or takes it away. A kill just before each is every state that a kill can leave.
_FILE_CHANGES = ("os.rename", "os.remove", "os.rmdir")


@cache
def _server():
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, __file__, str(theirs.fileno())]
    with theirs:
        # It ends when this process does, since the socket then closes.
        return ours, subprocess.Popen(command, pass_fds=[theirs.fileno()], **pipes)


def _write(descriptor, data):
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(data)


def _read(descriptor):
    with os.fdopen(descriptor, "rb") as pipe:
        return pipe.read()


def run_forked(args, stdin, environment, cwd=None, killed_at=None):
    """With `killed_at`, the run is killed just before it renames or removes a file for that time."""
    connection, _ = _server()
    request = {"args": args, "env": environment, "cwd": str(Path(cwd or ".").resolve()), "killed_at": killed_at}
    (its_in, our_in), (our_out, its_out), (our_err, its_err) = os.pipe(), os.pipe(), os.pipe()
    socket.send_fds(connection, [json.dumps(request, default=str).encode()], [its_in, its_out, its_err])
    for descriptor in (its_in, its_out, its_err):
        os.close(descriptor)
    with ThreadPoolExecutor(3) as pool:
        pool.submit(_write, our_in, stdin)
        stdout, stderr = pool.map(_read, (our_out, our_err))
    return subprocess.CompletedProcess(args, int(connection.recv(16)), stdout, stderr)


def _load_everything():
    import logmine
    from logmine.schedulers.shared.grammar import Grammar

    for module in pkgutil.walk_packages(logmine.__path__, "logmine."):
        importlib.import_module(module.name)
    for each in gc.get_objects():
        if isinstance(each, Grammar):
            each.literals()
    gc.freeze()


def _kill_at(count):
    def hook(event, _):
        nonlocal count
        if event in _FILE_CHANGES:
            count -= 1
            if count == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def _become(request, descriptors):
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    signal.alarm(_MOST_SECONDS)
    sys.argv = ["logmine", *request["args"]]
    if request["killed_at"]:
        _kill_at(request["killed_at"])


def _serve(connection):
    """Return in each fork, and never in the server."""
    while True:
        request, descriptors, _, _ = socket.recv_fds(connection, _MOST_REQUEST_BYTES, 3)
        if not request:
            sys.exit()
        child = os.fork()
        if not child:
            connection.close()
            return _become(json.loads(request), descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _run_command():
    from logmine.cli import main

    try:
        main()
    except SystemExit as ending:
        return ending.code or 0
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


if __name__ == "__main__":
    # The tests' own folders, such as `kubernetes`, must not hide a library.
    del sys.path[0]
    _load_everything()
    _serve(socket.socket(fileno=int(sys.argv[1])))
    # Taking the interpreter down would take longer than most runs.
    os._exit(_run_command())
