"""What a server gets of a model's data. Its workers get nothing that it has not."""

import socket
import threading
from contextlib import suppress

import numpy as np
import pytest
from driver import make_model, node, random, save_data, save_model, tune, tune_json


class Tap:
    """Passes connections on to a server, and keeps all that its clients send."""

    def __init__(self, port):
        self._port = port
        self._streams = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.flags = ["--server", f"127.0.0.1:{self._listener.getsockname()[1]}"]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._port))
                self._streams.append(bytearray())
                for ends in ((client, server, self._streams[-1]), (server, client, bytearray())):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    @staticmethod
    def _pump(source, sink, kept):
        with sink, suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                kept += chunk
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)

    def share_seen(self, array):
        """Of its elements, one by one, since packing puts them in another order."""
        sent = b"".join(self._streams)
        return np.mean([element.tobytes() in sent for element in array.ravel()[:200]])

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.fixture
def tap(service):
    service.serve()
    service.work()
    tapped = Tap(service.port)
    yield tapped
    tapped.close()


def model_with_secrets():
    """Returns the secrets, which are of every kind that a library holds, and the inputs."""
    rng = np.random.default_rng(0)
    weights = {
        "w": random(64, 48),
        "b": random(48),
        "slope": random(1),
        "table": random(300, 64),
        "codes": rng.integers(2**39, 2**40, 300),
        "viewed": random(2, 48),
        "shown": random(7),
    }
    inner = random(16, 48, seed=1)
    branch = make_model([node("Mul", "p inner", "q")], {}, {"inner": inner}, outputs="q").graph
    other = make_model([node("Neg", "p", "r")], {}, outputs="r").graph
    nodes = [
        node("Gather", "table ids", "e"),
        node("Add", "e x", "s"),
        node("Gemm", "s w b", "t"),
        node("PRelu", "t slope", "p"),
        node("If", "flag", "c", then_branch=branch, else_branch=other),
        node("Gather", "viewed row", "v"),
        node("Add", "c v"),
        node("Gather", "codes ids", "g"),
        node("Add", "g salt", "z"),
    ]
    inputs = {
        "x": random(16, 64, seed=2),
        "ids": rng.integers(0, 300, 16),
        "salt": rng.integers(2**39, 2**40, 16),
        "row": np.int64(1),
        "flag": np.bool_(True),
    }
    save_model(nodes, inputs, weights, outputs="y z shown")
    secrets = weights | {"inner": inner, "x": inputs["x"], "salt": inputs["salt"]}
    return secrets | {"ids": inputs["ids"].view("V32")}, save_data(inputs.values())


def test_neither_weights_nor_inputs_leave_the_client(tap, monkeypatch):
    secrets, data = model_with_secrets()
    monkeypatch.setenv("TUNE_SERVER", tap.flags[1])
    result = tune("model.onnx", "--inputs", data, "--trials", 20)
    # Four bytes can turn up by chance.
    assert [name for name, array in secrets.items() if tap.share_seen(array) > 0.02] == []
    assert "it was timed on stand-ins" in result.stderr


def test_a_flag_sends_the_real_data(tap):
    secrets, data = model_with_secrets()
    result = tune_json("model.onnx", "--inputs", data, "--trials", 1, "--send-data", *tap.flags)
    assert not result["made_up_work"]
    assert [name for name, array in secrets.items() if tap.share_seen(array) < 0.9] == []


def test_workers_get_the_inputs_that_the_code_was_compiled_for(tap):
    inputs = {"x": random(3, 1, 5), "axes": np.int64([-2])}
    model = save_model([node("Squeeze", "x axes", "t"), node("Tanh", "t")], inputs)
    result = tune(model, "--inputs", save_data(inputs.values()), "--trials", 1, *tap.flags)
    assert "same outputs" in result.stdout
    assert tap.share_seen(inputs["x"]) == 0


def test_an_input_that_equals_a_constant_of_the_model_is_not_taken_for_fixed(tap):
    key = np.random.default_rng(1).integers(2**39, 2**40, 16)
    model = save_model([node("Equal", "x k")], {"x": key}, {"k": key})
    tune(model, "--inputs", save_data([key]), "--trials", 1, *tap.flags)
    assert tap.share_seen(key) == 0


def test_a_model_that_runs_only_on_its_real_inputs_is_tuned_all_the_same(tap):
    inputs = {"x": random(6, 35), "shape": np.int64([21, 10])}
    model = save_model([node("Tanh", "x", "t"), node("Reshape", "t shape", allowzero=1)], inputs)
    result = tune(model, "--inputs", save_data(inputs.values()), "--trials", 1, *tap.flags)
    assert "the sums of its kernels" in result.stdout
    assert "--send-data" in result.stderr
    tune("compile", model, "-o", "m.so", "--require-tuned", *tap.flags)


def test_a_loop_that_waits_for_real_data_ends_on_stand_ins(tap):
    steps = [node("Sub", "v step", "next"), node("Greater", "next goal", "more")]
    taken = {"i": np.int64(0), "go": np.bool_(True), "v": np.float32([0])}
    body = make_model(steps, taken, outputs="more next").graph
    # A made-up stride is 1, which leaves no step.
    nodes = [node("Sub", "stride one", "step"), node("Loop", ["", "yes", "x"], body=body)]
    inputs = {"x": np.float32([5]), "stride": np.float32([2])}
    weights = {"one": np.float32([1]), "goal": np.float32([0]), "yes": np.bool_(True)}
    model = save_model(nodes, inputs, weights)
    result = tune_json(model, "--inputs", save_data(inputs.values()), "--trials", 1, *tap.flags)
    assert result["made_up_work"]
