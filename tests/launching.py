"""Running Python in other processes."""

import multiprocessing
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import ROOT

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(
    ["silr_rl.train.run", "silr_rl.train.trainer", "silr_rl.train.learners.lora", "tests.train.test_interruptions"]
)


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


def run_forked(script, *arguments, cwd, processes=1):
    """Like `run`, without the seconds that each process would take to import the trainer.

    Several processes get the variables that a launcher would give them. The result is what the first one printed.
    """
    group = {
        "WORLD_SIZE": processes,
        "LOCAL_WORLD_SIZE": processes,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
    }
    with TemporaryDirectory() as logs:
        children = []
        for rank in range(processes):
            launched = {**group, "RANK": rank, "LOCAL_RANK": rank} if processes > 1 else {}
            environment = {**os.environ, **ENVIRONMENT, **{key: str(value) for key, value in launched.items()}}
            command = [*map(str, (script, *arguments))]
            children.append(forks.Process(target=_run_script, args=(command, cwd, environment, f"{logs}/{rank}")))
            children[-1].start()
        try:
            for rank, child in enumerate(children):
                child.join(300)
                assert child.exitcode == 0, Path(f"{logs}/{rank}.2").read_text()[-3000:]
        finally:
            for child in children:
                child.kill()
        return Path(f"{logs}/0.1").read_text()


def _run_script(command, cwd, environment, logs):
    for stream in (1, 2):
        os.dup2(os.open(f"{logs}.{stream}", os.O_WRONLY | os.O_CREAT), stream)
    os.chdir(cwd)
    os.environ.update(environment)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
