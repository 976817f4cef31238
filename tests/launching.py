"""Running Python in other processes."""

import os
import socket
import subprocess
import sys

from tests.support import ROOT

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


def start(*arguments, cwd, **options):
    command, pipe = [sys.executable, *map(str, arguments)], subprocess.PIPE
    options = {"stdout": pipe, "stderr": pipe, **options}
    return subprocess.Popen(command, cwd=cwd, env={**os.environ, **ENVIRONMENT}, text=True, **options)


def run(*arguments, cwd):
    with start(*arguments, cwd=cwd) as process:
        try:
            output, errors = process.communicate(timeout=300)
        finally:
            process.terminate()
    assert process.returncode == 0, errors[-3000:]
    return output


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def launcher(processes, name=None):
    config = ROOT / "configs" / "accelerate" / f"{name or ('single' if processes == 1 else 'two_processes')}.yaml"
    where = ("--num_processes", processes, "--main_process_ip", "127.0.0.1", "--main_process_port", free_port())
    return "-m", "accelerate.commands.launch", "--config_file", config, *where


def assignments(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
