"""Threads under OpenMP's environment variables, with libgomp and with LLVM's runtime."""

import ctypes.util
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import castfuse
from tiny_models import load, proto

PRELUDE = """
import castfuse, numpy as np, os, resource, threading, time
def threads(): return set(os.listdir("/proc/self/task"))
def work(device):
    x = castfuse.asarray(np.full(1 << 20, 4, np.float32), device=device)
    assert (castfuse.sqrt(x).numpy() == 2).all()
"""


@pytest.fixture(params=["libgomp", "libomp"])
def run(request, tmp_path):
    """Runs a script in a process of its own, and returns what it printed."""
    tuning = ("OMP_", "GOMP_", "KMP_", "CASTFUSE_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(tuning)}
    environment["OPENBLAS_NUM_THREADS"] = "1"
    if request.param == "libomp":
        if not (library := ctypes.util.find_library("omp")):
            pytest.skip("LLVM's OpenMP runtime is not installed")
        # As conda installs it. Preloading it would leave libgomp at work beside it.
        find = f"import ctypes; ctypes.CDLL({library!r}); print(open('/proc/self/maps').read())"
        mapped = subprocess.check_output([sys.executable, "-c", find], text=True).split()
        (tmp_path / "libgomp.so.1").symlink_to(next(path for path in mapped if "/libomp" in path))
        environment["LD_LIBRARY_PATH"] = str(tmp_path)

    def run(script, **variables):
        command = [sys.executable, "-c", PRELUDE + script]
        return subprocess.check_output(command, env=environment | variables, timeout=60, text=True)

    return run


@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "cores"}])
def test_binding_keeps_the_default_count(run, binding):
    script = "work(castfuse.Device()); print(castfuse.Device().threads)"
    assert run(script, **binding) == run(script)


@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_another_runtime_that_pinned_the_caller_takes_no_thread_away(tmp_path, binding):
    def printed(script, **variables):
        command = [sys.executable, "-c", script]
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    mapped = printed("import ctypes; ctypes.CDLL('libgomp.so.1'); print(*open('/proc/self/maps'))")
    runtime = Path(next(path for path in mapped.split() if "/libgomp" in path)).read_bytes()
    other = tmp_path / "libgomp-1234.so.9"  # Renamed, as in a wheel.
    other.write_bytes(runtime.replace(b"libgomp.so.1\0", b"libgomp.so.9\0"))
    script = f"""import ctypes, os
ctypes.CDLL({str(other)!r})
pinned = os.sched_getaffinity(0)
import castfuse
print(castfuse.Device().threads, os.sched_getaffinity(0) == pinned)"""
    assert printed(script, **binding) == printed(script)


def test_places_bound_the_default_count(run):
    one = min(os.sched_getaffinity(0))
    assert run("print(castfuse.Device().threads)", OMP_PLACES=f"{{{one}}},{{{one}}}") == "1\n"


@pytest.mark.parametrize("spinning", [True, False])
@pytest.mark.parametrize(
    "size", [{"OMP_STACKSIZE": "256M"}, {"OMP_STACKSIZE": " 1 g "}, {"GOMP_STACKSIZE": "262144"}]
)
def test_stacks_that_do_not_fit_do_not_end_the_process(run, size, spinning):
    script = f"""
work(castfuse.Device(threads=1))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
work(castfuse.Device(threads=2, spinning={spinning}))
print("done")
"""
    assert run(script, **size) == "done\n"


@pytest.mark.parametrize("spinning", [True, False])
@pytest.mark.parametrize("stacks", [2.5, 3.5])
def test_trial_threads_leave_their_room_to_the_runtime(run, stacks, spinning):
    script = f"""
device = castfuse.Device(threads=8, spinning={spinning})
x = castfuse.asarray(np.ones(1 << 17, np.float32), device=device)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + int({stacks} * (8 << 20)),) * 2)
print((castfuse.exp(x) > 1).all().item())
"""
    assert run(script, OMP_STACKSIZE="8M") == "True\n"


def test_callers_share_their_threads(run):
    script = """
device, gate = castfuse.Device(threads=4), threading.Barrier(17)
def call(): gate.wait(); work(device); gate.wait(); gate.wait()
for _ in range(16): threading.Thread(target=call).start()
before = threads()
gate.wait(); gate.wait()
print(len(threads() - before))
gate.wait()
"""
    assert 3 <= int(run(script)) <= 8


def test_without_spinning_threads_sleep_whatever_the_runtime_is_told(run):
    script = """
before = threads()
work(castfuse.Device(threads=2, spinning=False))
def state(thread): return open(f"/proc/self/task/{thread}/stat").read().split()[2]
while set(map(state, threads() - before)) != {"S"}: time.sleep(0.01)
print("asleep")
"""
    assert run(script, OMP_WAIT_POLICY="active", GOMP_SPINCOUNT="infinite") == "asleep\n"


@pytest.mark.parametrize(
    "key, value, spinning",
    [
        ("session.intra_op.allow_spinning", "0", False),
        ("session.intra_op.allow_spinning", "1", True),
        ("session.force_spinning_stop", "1", False),
        ("session.inter_op.allow_spinning", "0", True),
    ],
)
def test_onnx_runtimes_entries_set_spinning(key, value, spinning):
    options = castfuse.SessionOptions()
    options.add_session_config_entry(key, value)
    session = castfuse.InferenceSession(proto().SerializeToString(), options)
    assert session.device.spinning is spinning
    assert pickle.loads(pickle.dumps(session)).device.spinning is spinning


def test_spinning_is_an_option_of_its_own():
    assert load(spinning=False).device.spinning is False
