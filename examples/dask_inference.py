"""Run an ONNX model over a large array in batches, on Dask's distributed scheduler.

    python dask_inference.py model.onnx rows.npy results.npy [--scheduler tcp://HOST:8786]

The model's one input takes rows along its first axis, and its first output is kept. With no
scheduler, a local cluster is started. Workers need castfuse, but not the model's file.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, WorkerPlugin, get_worker
from numpy.typing import NDArray

import castfuse


class Model(WorkerPlugin):
    """Carries the session to every worker, those that join later too, so each loads it once."""

    def __init__(self, session: castfuse.InferenceSession) -> None:
        self.session = session


def run_batch(batch: NDArray[Any]) -> Any:
    plugin: Any = get_worker().plugins["castfuse-model"]
    session = plugin.session
    return session.run(None, {session.get_inputs()[0].name: batch})[0]


def infer(
    client: Client, session: castfuse.InferenceSession, rows: NDArray[Any], batch_size: int
) -> NDArray[Any]:
    client.register_plugin(Model(session), name="castfuse-model")
    batches = [rows[start : start + batch_size] for start in range(0, len(rows), batch_size)]
    # Not pure: the same batch may meet another model on this cluster.
    futures = [client.submit(run_batch, batch, pure=False) for batch in batches or [rows]]
    return np.concatenate(client.gather(futures))


def connect(scheduler: str | None, workers: int) -> Client:
    if scheduler:
        return Client(scheduler)
    return Client(n_workers=workers, threads_per_worker=1, dashboard_address=None)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a running cluster")
    parser.add_argument("--workers", type=int, default=2, help="of the local cluster")
    parser.add_argument("--threads", type=int, default=1, help="of each worker's session")
    parser.add_argument("--batch-size", type=int, default=256)
    args = parser.parse_args()

    # Made from bytes, a session pickles with its model inside. Made from a path, it pickles as the
    # path: better on a shared file system, and needed for a model with external data.
    options = castfuse.SessionOptions(intra_op_num_threads=args.threads)
    session = castfuse.InferenceSession(args.model.read_bytes(), options)
    with connect(args.scheduler, args.workers) as client:
        np.save(args.results, infer(client, session, np.load(args.rows), args.batch_size))


if __name__ == "__main__":
    main()
