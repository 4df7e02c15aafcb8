"""What goes wrong around a run. Nothing finished is lost, and the message names the cause."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import mbrl_core
from mbrl_core.errors import BookError
from mbrl_core.experiments.experiment import Experiment
from mbrl_core.experiments.runner import get_runs
from mbrl_core.experiments.store import Store

COMMAND = str(Path(sys.executable).with_name("mbrl-book"))
SETTINGS = {"steps": 2200, "warmup_steps": 950, "evaluation_period": 1100, "width": 8}
SETTINGS |= {"batch_size": 8, "evaluation_episodes": 1}
WORDS = ["train", "sac", "--task", "Pendulum-v1", "--preset", "paper"]
WORDS += [f"--set={name}={value}" for name, value in SETTINGS.items()]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices or limits")


def experiment(**changes):
    return Experiment.of("sac", "Pendulum-v1", "paper", **SETTINGS | changes)


def losses(store, seed=0):
    return get_runs(experiment(), [seed], store=store)[0].metrics["critic_loss"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return losses(tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "mes résultats [1]"


def wait_for_checkpoints(store, process, count=1):
    while process.poll() is None and len(list(store.rglob("*.checkpoint"))) < count:
        time.sleep(0.01)


DIE_WHILE_WRITING = """
import os, sys
from mbrl_core.cli import main
left = int(sys.argv.pop())
def die(file):
    global left
    if (left := left - 1) == 0:
        os.ftruncate(file, 500)
        os.kill(os.getpid(), 9)
os.fsync = die
main()
"""


@pytest.mark.parametrize("write", [2, 3], ids=["the second checkpoint", "the result"])
def test_a_kill_in_the_middle_of_a_write(store, unbroken, write):
    command = [sys.executable, "-c", DIE_WHILE_WRITING, *WORDS, "--store", store, str(write)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert [path.stat().st_size for path in store.rglob("*.partial/*")] == [500]
    assert Store(store).runs() == []
    assert losses(store) == unbroken
    assert not list(store.rglob("*.partial"))


DIE_INSIDE_SAFETENSORS = """
import resource, signal
from mbrl_core.cli import main
from mbrl_core.experiments.progress import Progress
def save(*args, save=Progress.save):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
    save(*args)
Progress.save = save
main()
"""


@linux_only
def test_half_a_checkpoint_does_not_outlast_its_run(store, unbroken):
    command = [sys.executable, "-c", DIE_INSIDE_SAFETENSORS, *WORDS, "--store", store]
    assert subprocess.run(command, **PIPES).returncode == -signal.SIGXFSZ
    assert losses(store) == unbroken
    left = [path for path in store.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert left == [Store(store).path(experiment(), 0)]


@linux_only
def test_a_full_disk(store, unbroken):
    path = Store(store).path(experiment(), 0)
    scratch = path.with_name(path.name + ".partial")
    scratch.mkdir(parents=True)
    (scratch / "file").symlink_to("/dev/full")
    with pytest.raises(BookError, match="No space left"):
        losses(store)
    assert Store(store).runs() == []
    assert len(list(store.rglob("*.checkpoint"))) == 1
    assert losses(store) == unbroken


def test_two_processes_on_one_run_compute_it_once(store, unbroken, capsys):
    with subprocess.Popen([COMMAND, *WORDS, "--store", store], **PIPES) as first:
        wait_for_checkpoints(store, first)
        (run,) = get_runs(experiment(), [0], store=store)
        assert f"{run.summary()}\n" in first.communicate()[0]
    assert "Waiting for another process" in capsys.readouterr().err
    assert [stored.cpu_seconds for stored in Store(store).runs()] == [run.cpu_seconds]
    assert run.metrics["critic_loss"] == unbroken


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c(store, unbroken, jobs):
    command = [COMMAND, *WORDS, "--store", store, "--seeds", "0,1", "--jobs", str(jobs)]
    with subprocess.Popen(
        command,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        **PIPES,
    ) as process:
        wait_for_checkpoints(store, process)
        os.killpg(process.pid, signal.SIGINT)  # a terminal signals the workers too
        said = process.communicate()[1]
    assert process.returncode == 130
    assert "Interrupted" in said
    assert "Traceback" not in said
    assert losses(store) == unbroken


@pytest.mark.parametrize(
    ("cause", "raised"), [(KeyboardInterrupt, KeyboardInterrupt), (ValueError, SystemError)]
)
def test_ctrl_c_inside_a_compiled_function(store, monkeypatch, cause, raised):
    def as_numba_does(*_):
        inner = SystemError()
        inner.__cause__ = cause()
        raise SystemError from inner

    monkeypatch.setattr("mbrl_core.learners.actor.squash", as_numba_does)
    with pytest.raises(raised):
        get_runs(experiment(), [0], store=store, jobs=1)


def test_a_killed_worker_process_is_explained(store):
    command = [COMMAND, *WORDS, "--store", store, "--seeds", "0,1", "--jobs", "2"]
    with subprocess.Popen(command, **PIPES) as process:
        wait_for_checkpoints(store, process)
        children = psutil.Process(process.pid).children()
        max(children, key=lambda child: child.cpu_times().user).kill()
        assert "Error: One of the processes was killed" in process.communicate()[1]
    assert list(store.rglob("*.checkpoint"))


def test_a_damaged_checkpoint_is_named(store):
    checkpoint = Store(store).unfinished(experiment(), 0, ".checkpoint")
    checkpoint.parent.mkdir(parents=True)
    checkpoint.write_bytes(b"\0" * 100)
    with pytest.raises(BookError, match=f"{checkpoint.name} is damaged"):
        losses(store)


@linux_only
@pytest.mark.parametrize("changes", [{"width": 10**6}, {"width": 10**10}, {"batch_size": 10**11}])
def test_a_setting_that_would_exhaust_memory(changes):
    with pytest.raises(BookError, match=f"{next(iter(changes))}=.* GB of memory that is free"):
        get_runs(experiment(**changes), [0])
    assert psutil.Process().rlimit(psutil.RLIMIT_DATA)[0] == psutil.RLIM_INFINITY


@linux_only
def test_memory_that_the_system_would_grant_but_does_not_have(monkeypatch):
    scarce = psutil.virtual_memory()._replace(available=300 * 10**6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: scarce)
    monkeypatch.setattr(psutil, "swap_memory", lambda: scarce._replace(free=0))
    with pytest.raises(BookError, match=r"0\.3 GB of memory"):
        get_runs(experiment(width=4000, steps=951), [0])


@linux_only
def test_a_read_only_install(tmp_path):
    site, home = tmp_path / "paquets installés", tmp_path / "home"
    source = Path(mbrl_core.__file__).parent
    shutil.copytree(source, site / "mbrl_core", ignore=shutil.ignore_patterns("*.nbc", "*.pyc"))
    for index in site.rglob("*.nbi"):  # as an upgrade leaves them
        os.utime(index, (0, 0))
    home.mkdir()
    subprocess.run(["chmod", "-R", "a-w", site], check=True)
    without_privilege = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    environment = {"PYTHONPATH": str(site), "HOME": str(home), "PATH": os.environ["PATH"]}
    command = [*without_privilege, COMMAND, *WORDS, "--set=steps=20"]
    try:
        done = subprocess.run(command, cwd=home, env=environment, **PIPES)
        refused = subprocess.run([*command, "--store", site], cwd=home, env=environment, **PIPES)
    finally:
        subprocess.run(["chmod", "-R", "u+w", site], check=True)
    assert done.returncode == 0, done.stderr
    assert len(Store(home / "runs").runs()) == 1
    assert list((home / ".cache").rglob("*.nbi"))
    assert "Permission denied" in refused.stderr
    assert "Traceback" not in refused.stderr
