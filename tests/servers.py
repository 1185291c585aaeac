"""Starts a Dask cluster or an S3 server for a test, with real sockets on the loopback address."""

import contextlib
import logging
import os
from unittest import mock

# No client may look for credentials or a region anywhere but here.
AWS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


@contextlib.contextmanager
def cluster(workers=2):
    """Yield the client of a new cluster, which restarts a worker that is killed."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": None}
    options |= {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.CRITICAL}
    with (
        mock.patch.dict(os.environ, AWS),
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as started,
        Client(started, set_as_default=False) as client,
    ):
        yield client


class Bucket:
    """A new bucket on the test's own S3 server."""

    def __init__(self, port):
        from pyarrow.fs import S3FileSystem

        self._query = f"?endpoint_override=127.0.0.1:{port}&scheme=http&region=us-east-1"
        self.store = S3FileSystem(
            endpoint_override=f"127.0.0.1:{port}",
            scheme="http",
            region="us-east-1",
            allow_bucket_creation=True,
        )
        self.store.create_dir("bucket")

    def uri(self, prefix, bucket="bucket"):
        return f"s3://{bucket}/{prefix}{self._query}"

    def files(self, prefix):
        """Return the bytes of each object under `prefix`, by the rest of its key."""
        from pyarrow.fs import FileSelector

        root = f"bucket/{prefix}"
        found = self.store.get_file_info(FileSelector(root, recursive=True, allow_not_found=True))
        return {
            each.path[len(root) + 1 :]: self.store.open_input_file(each.path).read()
            for each in found
            if each.is_file
        }


@contextlib.contextmanager
def bucket():
    """Start an S3 server, and yield a `Bucket` on it."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with mock.patch.dict(os.environ, AWS):
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        try:
            yield Bucket(server.get_host_and_port()[1])
        finally:
            server.stop()
