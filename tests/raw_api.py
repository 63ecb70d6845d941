"""Calls a server as a program in another language would, knowing only what reflection tells."""

import hashlib
import os
import queue
import secrets

from service import own_token

# Tests start processes only by exec, and gRPC's handlers would stall each start.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

import grpc  # noqa: E402
from google.protobuf import descriptor_pool, message_factory  # noqa: E402
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (  # noqa: E402
    ProtoReflectionDescriptorDatabase,
)

SERVICE = "tunesmith.v1.Tuning"
VERSION = {"job_protocol": 1, "release": "test"}
HARDWARE = {"target": "cpu:x86-64-v3", "threads": 1, "processor": "cpu:znver3"}
KEY = {"workload": "matmul(f32[8,8])", "target": "cpu:znver3", "threads": 1}
CODE = {"code": b"never run"}
KERNEL_JOB = {
    "threads": 1,
    "buffers": [{"dtype": "float32", "elements": 1}],
    "reference": CODE,
    "candidate": {"kernel": CODE},
    "min_runs": 1,
    "give_up_ratio": 2,
}
TIMED = {"outcome": "OUTCOME_OK", "seconds": 1e-3, "ratio": 1}


def trial(**changes):
    usual = {"id": secrets.token_hex(16), "key": KEY, "schedule": "s/1 a=1", "anchor": "s/1 a=1"}
    return usual | {"timing": "TIMING_LONG", "measurement": TIMED} | changes


class Refusal(Exception):
    """Its text is the name of the status code, then the message."""


class Call:
    def __init__(self, api, method):
        self._request, response = api.types_of(method)
        self._queue = queue.SimpleQueue()
        stub = api.channel.stream_stream(
            f"/{SERVICE}/{method}", response_deserializer=response.FromString
        )
        self._call = stub(iter(self._queue.get, None), metadata=api.metadata, timeout=600)

    def send(self, raw=None, **fields):
        self._queue.put(self._request(**fields).SerializeToString() if raw is None else raw)
        return self

    def finish(self):
        self._queue.put(None)
        return self

    def receive(self):
        try:
            return next(self._call, None)
        except grpc.RpcError as error:
            self.finish()
            raise Refusal(f"{error.code().name}: {error.details()}") from None

    def ask(self, **fields):
        return self.send(**fields).receive()

    def ask_until(self, field, **request):
        for _ in range(120):
            response = self.ask(**request)
            if field in (present.name for present, _ in response.ListFields()):
                return getattr(response, field)
        raise AssertionError(f"no answer had {field}")

    def drop(self):
        self._call.cancel()
        self.finish()


class Api:
    def __init__(self, address, certificate=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = (
            grpc.secure_channel(address, grpc.ssl_channel_credentials(certificate), options)
            if certificate
            else grpc.insecure_channel(address, options)
        )
        self.metadata = [] if certificate else [("authorization", f"Bearer {own_token()}")]
        pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(self.channel))
        self.methods = pool.FindServiceByName(SERVICE).methods_by_name

    def types_of(self, method):
        kinds = self.methods[method].input_type, self.methods[method].output_type
        return tuple(map(message_factory.GetMessageClass, kinds))

    def call(self, method, raw=None, **fields):
        call = Call(self, method).send(raw, **fields).finish()
        return list(iter(call.receive, None))

    def client(self, hardware=HARDWARE, version=VERSION):
        session = Call(self, "Measure")
        session.ask(hello={"version": version, "name": b"client", "hardware": hardware})
        return session

    def worker(self, hardware=HARDWARE, version=VERSION):
        session = Call(self, "Work")
        names = {"id": secrets.token_hex(16), "name": b"worker", "device": b"a model"}
        session.ask(hello=names | {"hardware": hardware, "version": version})
        return session

    def put_file(self, content, sha256=None):
        sha256 = sha256 or hashlib.sha256(content).hexdigest()
        upload = Call(self, "PutFile")
        if not upload.ask(header={"sha256": sha256, "size": len(content)}).cached:
            for offset in range(0, len(content), 1 << 20):
                upload.send(chunk=content[offset : offset + (1 << 20)])
            assert upload.receive().cached
        upload.finish()
        return sha256
