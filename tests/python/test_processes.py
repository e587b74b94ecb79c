"""Sessions among threads, signals, processes and a cluster."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import castfuse
from tiny_models import X, assert_affine, load, proto

COUNT_UP = """(int64 turns, float start) => (float total) {
    total = Loop(turns, , start) <body = turn (int64 i, bool go, float sum)
        => (bool on, float next) {
        on = Identity(go)  one = Constant<value = float {1}>()  next = Add(sum, one) }> }"""
# A shape depends on the loop, so even recording has to run it.
COUNT_OUT = COUNT_UP.replace("(float total)", "(float[N] steps)").removesuffix("}") + (
    "step = Constant<value = float {1}>()  steps = Range(start, total, step) }"
)
FOR_EVER = {"turns": 2**62, "start": 0}


def test_threads_share_a_session():
    session = load()
    feeds = [np.tile(X + i, (1 + i % 5 * 20, 50)) for i in range(100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: assert_affine(session, x), feeds))


def test_another_thread_can_end_a_loop():
    session, options = load(COUNT_UP), castfuse.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(castfuse.errors.CancelledError):
        session.run(None, FOR_EVER, options)
    assert session.run(None, {"turns": 3, "start": 1}) == [4]


def record(session, feeds):
    arrays = {"turns": np.int64(feeds["turns"]), "start": np.float32(feeds["start"])}
    session.record({name: castfuse.asarray(x, device=session.device) for name, x in arrays.items()})


@pytest.mark.parametrize(
    "call",
    [
        lambda session, feeds: session.run(None, feeds),
        castfuse.InferenceSession.dump,
        castfuse.drift,
        record,
    ],
    ids=["run", "dump", "drift", "record"],
)
def test_ctrl_c_ends_a_loop(call):
    session = load(COUNT_OUT)
    timer = threading.Timer(0.05, signal.raise_signal, (signal.SIGINT,))
    # A shell that starts its job in the background has told it to ignore the signal.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call(session, FOR_EVER)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert session.run(None, {"turns": 3, "start": 1})[0].tolist() == [1, 2, 3]


def run_script(script):
    prelude = "import castfuse, numpy as np, os, sys, threading, time\n"
    model = proto(COUNT_UP).SerializeToString()
    subprocess.run([sys.executable, "-c", prelude + script], input=model, check=True, timeout=60)


def test_the_interpreter_may_end_while_threads_run():
    run_script("""
session = castfuse.InferenceSession(sys.stdin.buffer.read())
def loop(): session.run(None, {"turns": 2**62, "start": 0})
def evaluate():
    while True: castfuse.ones((500, 500)).cumsum(0).numpy()
for work in (loop, evaluate): threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
""")


def test_a_fork_may_come_while_threads_run():
    run_script("""
import signal
session = castfuse.InferenceSession(sys.stdin.buffer.read())
def work(n):
    assert session.run(None, {"turns": n % 20, "start": 1}) == [n % 20 + 1]
    assert (castfuse.ones((n % 300 + 1, 500)) * 2).sum().item() == (n % 300 + 1) * 1000
for _ in range(2):
    threading.Thread(target=lambda: [work(n) for n in range(10**9)], daemon=True).start()
for n in range(20):
    if not (child := os.fork()):
        signal.alarm(20)
        work(n + 250)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
""")


@pytest.mark.parametrize("stacks", [0.5, 1.5, 3.5])
def test_a_run_makes_do_with_the_threads_that_the_system_gives(stacks):
    run_script(f"""
import resource
x = castfuse.asarray(np.full(1 << 17, 2, np.float32), device=castfuse.Device(threads=8))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
stack = resource.getrlimit(resource.RLIMIT_STACK)[0]
resource.setrlimit(resource.RLIMIT_AS, (used + int({stacks} * max(stack, 8 << 20)),) * 2)
assert (castfuse.sqrt(x) > 1).all().item()
""")


def test_regions_of_different_sizes_share_their_threads():
    run_script("""
device = castfuse.Device(threads=8)
small, large = (castfuse.asarray(np.ones(n, np.float32), device=device) for n in (1 << 15, 1 << 22))
castfuse.exp(large).numpy()
team = set(os.listdir("/proc/self/task"))
for x in (small, large) * 10:
    time.sleep(0.02)
    castfuse.exp(x).numpy()
assert set(os.listdir("/proc/self/task")) == team
""")


def test_a_long_chain_of_borrowed_memory_is_let_go():
    run_script("""
def chain():
    x = np.ones(1)
    for _ in range(10_000): x = castfuse.asarray(x).numpy()
threading.stack_size(1 << 18)
threading.Thread(target=chain).start()
""")


def test_a_signal_handler_may_use_the_module_in_the_middle_of_a_run():
    run_script("""
import signal
session, kept = castfuse.InferenceSession(sys.stdin.buffer.read()), []
double, options = castfuse.function(lambda x: x * 2), castfuse.RunOptions()
def handle(*_):
    x = castfuse.asarray(np.full(9, len(kept), np.float32))
    (total,) = session.run(None, {"turns": 2, "start": len(kept)})
    kept.append((x + 1, castfuse.topk(x, 2).indices, double(x), total))
    options.terminate = len(kept) == 5
    if not options.terminate: signal.setitimer(signal.ITIMER_REAL, 0.03)
signal.signal(signal.SIGALRM, handle)
signal.setitimer(signal.ITIMER_REAL, 0.03)
try: session.run(None, {"turns": 2**62, "start": 0}, options)
except castfuse.errors.CancelledError: pass
got = [[np.asarray(value).max() for value in row] for row in kept]
assert got == [[n + 1, 1, 2 * n, n + 2] for n in range(5)], got
""")


def test_threads_agree_on_the_default_device():
    run_script("""
make = castfuse.Device.__init__
castfuse.Device.__init__ = lambda self: time.sleep(0.05) or make(self)
from concurrent.futures import ThreadPoolExecutor
a, b = ThreadPoolExecutor(2).map(castfuse.ones, [1, 1])
assert (a + b).item() == 2
""")


def test_a_pickle_of_another_version_is_refused():
    make, arguments, (version, *rest) = load().__reduce__()
    with pytest.raises(castfuse.errors.FormatError, match="another version"):
        make(*arguments).__setstate__((version + 1, *rest))


def test_a_pickle_of_the_first_release_still_opens():
    """Release 0.1.0 wrote this file, whose options lack every field that came later."""
    session = pickle.loads(Path(__file__).with_name("session_v1.pickle").read_bytes())
    assert_affine(session)
    assert (session.device.threads, session.device.precision) == (3, "exact")


def test_a_pickle_keeps_the_options_and_finds_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CASTFUSE_PRECISION", "wide")
    onnx.save(proto(), "model.onnx")
    session = castfuse.InferenceSession(
        "model.onnx", castfuse.SessionOptions(intra_op_num_threads=3)
    )
    session.note = "kept"
    pickled = pickle.dumps(session)
    monkeypatch.undo()
    copy = pickle.loads(pickled)
    assert_affine(copy)
    assert (copy.device.threads, copy.device.precision, copy.note) == (3, "wide", "kept")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_session_works_in_a_child(method):
    session, x = load(intra_op_num_threads=2), np.tile(X, (200, 200))
    assert_affine(session, x)
    child = multiprocessing.get_context(method).Process(
        target=assert_affine, args=(session, x), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert_affine(session, x)


def test_two_dask_workers_give_the_bits_of_one_process(tmp_path):
    pytest.importorskip("distributed")
    model = proto("""(float[N, 64] x) => (float[N, 16] y) {
        h = Cast<to=10>(x)  s = MatMul(h, w)  p = Softmax(s)  y = Cast<to=1>(p) }""")
    random = np.random.default_rng(0)
    weights = random.standard_normal((64, 16)).astype(np.float16)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    rows = random.standard_normal((1001, 64), np.float32)
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "rows.npy", rows)

    example = Path(__file__).parents[2] / "examples/dask_inference.py"
    files = [tmp_path / name for name in ("model.onnx", "rows.npy", "results.npy")]
    subprocess.run([sys.executable, example, *files, "--batch-size=100"], check=True, timeout=120)
    (alone,) = castfuse.InferenceSession(files[0]).run(None, {"x": rows})
    assert np.load(files[2]).tobytes() == alone.tobytes()
