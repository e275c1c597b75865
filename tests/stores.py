"""An S3 server on loopback, with made-up credentials."""

import os
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager

import boto3

from tests.brokers import free_port
from tests.helpers import wait_until

KEY, SECRET = "made-up-key", "made-up-secret"


def environment(endpoint):
    """Nothing of the user's own AWS settings applies."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


@contextmanager
def moto(checks_keys=False):
    """With `checks_keys` it knows no key, and so refuses every one."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    env = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true"} | (
        {"INITIAL_NO_AUTH_ACTION_COUNT": "0"} if checks_keys else {}
    )

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


class Bucket:
    def __init__(self, endpoint):
        self.name = f"logmine-test-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.client = boto3.session.Session(KEY, SECRET, region_name="us-east-1").client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def put_folder(self, prefix, directory):
        for path in directory.iterdir():
            self.put(f"{prefix}/{path.name}", path.read_bytes())

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self, prefix=""):
        listing = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix)
        return sorted(each["Key"] for each in listing.get("Contents", ()))

    def parts(self, prefix):
        return [self.get(key) for key in self.keys(f"{prefix}/part-")]
