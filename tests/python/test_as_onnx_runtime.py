"""The same calls go to both modules, and must give the same."""

import os
import pickle
import queue
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from decoders import Conversation, decoder
from driver import ROOT, TUNE, assert_right, make_model, node, random, save_model, tune, wait_until
from onnx import helper

import tunesmith
from tunesmith._sizes import sizes_to_tune

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X, W = random(3, 64), random(64, 48)

pytestmark = pytest.mark.usefixtures("programs_on_path")
both = pytest.mark.parametrize("ort", [tunesmith, onnxruntime])


@pytest.fixture(autouse=True)
def with_one_cache(in_empty_folder, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TUNE_CACHE", str(tmp_path_factory.getbasetemp() / "libraries"))


def save(rows="rows", weights=W):
    nodes = [node("MatMul", "x w"), node("Greater", "y zero", "up"), node("NonZero", "up", "at")]
    model = make_model(nodes, {"x": [rows, 64]}, {"w": weights, "zero": np.float32(0)}, "y up at")
    kinds = [(onnx.TensorProto.FLOAT, [rows, "width"]), (onnx.TensorProto.BOOL, ["other", 48])]
    for port, kind in zip(model.graph.output, [*kinds, (7, [2, None])], strict=True):
        port.CopyFrom(helper.make_tensor_value_info(port.name, *kind))
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    model.ir_version, model.producer_name, model.doc_string = 10, "a test", "of the model"
    model.domain, model.graph.doc_string = "org.example", "of the graph"
    helper.set_model_props(model, {"labels": 'a\n"b"\n猫'})
    onnx.save(model, "model.onnx")
    return "model.onnx"


def described(session):
    return [
        (port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()
    ]


def public(thing):
    names = [name for name in dir(thing) if not name.startswith("_")]
    return {name: getattr(thing, name) for name in names if not callable(getattr(thing, name))}


def in_own_process(program, **variables):
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests'}"} | variables
    subprocess.run([sys.executable, "-B", "-c", program], env=environment, check=True)


@pytest.mark.parametrize("spell", [str, Path, lambda path: Path(path).read_bytes()])
def test_a_model_is_described_and_run_alike(spell):
    ours, theirs = (ort.InferenceSession(spell(save())) for ort in (tunesmith, onnxruntime))
    assert described(ours) == described(theirs)
    assert public(ours.get_modelmeta()) == public(theirs.get_modelmeta())
    for method in ("get_providers", "get_provider_options", "get_overridable_initializers"):
        assert getattr(ours, method)() == getattr(theirs, method)()
    for x in (X, X[:0], X.tolist(), np.asfortranarray(X), np.broadcast_to(X[0], (9, 64))):
        for actual, expected in zip(
            ours.run(None, {"x": x}), theirs.run(None, {"x": x}), strict=True
        ):
            assert (actual.dtype, actual.flags.writeable) == (expected.dtype, True)
            assert_right(actual.astype(float), expected.astype(float))


def test_the_settings_have_the_same_names_and_defaults():
    for name in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
        theirs = {key: int(item) for key, item in getattr(onnxruntime, name).__members__.items()}
        assert getattr(tunesmith, name).__members__ == theirs
    for name in ("SessionOptions", "RunOptions"):
        theirs = public(getattr(onnxruntime, name)())
        plain = {key: getattr(value, "value", value) for key, value in theirs.items()}
        assert public(getattr(tunesmith, name)()) == plain
    assert (tunesmith.get_available_providers()[-1], tunesmith.get_all_providers()[-1]) == (
        CPU,
        CPU,
    )


@both
@pytest.mark.parametrize("by, key", [("name", "rows"), ("denotation", "DATA_BATCH")])
def test_a_free_dimension_is_fixed_and_an_unknown_one_is_passed_over(ort, by, key):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for name in (key, "absent"):
        getattr(options, f"add_free_dimension_override_by_{by}")(name, 3)
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    session = ort.InferenceSession(save(), options, [CPU])
    assert session.get_inputs()[0].shape == [3, 64]
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning")
    assert_right(session.run(["y"], {"x": X})[0], X @ W)
    with pytest.raises(Exception, match="[Ee]xpected"):
        session.run(None, {"x": X[:2]})


@both
def test_a_provider_that_is_missing_is_warned_of_and_not_listed(ort, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for spelling in [
        {"providers": [CUDA]},
        {"providers": ("CoreMLExecutionProvider", (CUDA, {"device_id": 0}), CPU)},
        {"providers": [CUDA, CPU], "provider_options": [{"use_tf32": "0"}, {}]},
    ]:
        with pytest.warns(UserWarning, match="ExecutionProvider"):
            session = ort.InferenceSession(save(), **spelling)
        assert session.get_providers() == [CPU]
    session.set_providers([(CPU, {"arena_extend_strategy": "kSameAsRequested"})])
    assert_right(session.run(["y"], {"x": X})[0], X @ W)
    with pytest.raises(ValueError, match="provider_options"):
        session.set_providers([CPU], [{}, {}])


def test_what_would_change_the_results_is_an_error(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    model, options, strict = save(), tunesmith.SessionOptions(), tunesmith.SessionOptions()
    strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    folder = "session.model_external_initializers_file_folder_path"
    session = tunesmith.InferenceSession
    tunesmith.compile(model, "m.so")
    for words, call in [
        ("add_initializer", lambda: options.add_initializer("w", None)),
        ("external_initializers", lambda: options.add_external_initializers(["w"], [None])),
        ("custom_ops", lambda: options.register_custom_ops_library("ops.so")),
        (folder, lambda: options.add_session_config_entry(folder, ".")),
        ("adapter", lambda: tunesmith.RunOptions().add_active_adapter(None)),
        ("set_seed", lambda: tunesmith.set_seed(1)),
        ("device_id is 1", lambda: session(model, providers=[(CUDA, {"device_id": 1})])),
        ("stream", lambda: session(model, providers=[(CUDA, {"user_compute_stream": "64"})])),
        (f"{CUDA} cannot be used", lambda: session(model, strict, [CUDA, CPU])),
        ("precision is for a model", lambda: session("m.so", precision="float16")),
        ("cannot be tuned", lambda: session("m.so").tune()),
        ('^"<the model.s bytes>" is not an ONNX model', lambda: session(b"nonsense")),
    ]:
        with pytest.raises(tunesmith.Error, match=words):
            call()
    options.optimized_model_filepath = "optimized.onnx"
    with pytest.warns(UserWarning, match="writes no file"):
        session(model, options)


@both
def test_the_other_ways_to_run(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.intra_op_num_threads = 2
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session, x = ort.InferenceSession(save(), options), ort.OrtValue.ortvalue_from_numpy(X)
    assert_right(session.run(["y"], {"x": x}, run_options)[0], X @ W)
    assert_right(session.run_with_ort_values(["y"], {"x": x})[0].numpy(), X @ W)
    answers = queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    (y,), *rest = answers.get()
    assert_right(y, X @ W)
    assert rest == ["mine", ""]

    with pytest.raises(ValueError, match="missing") as caught:
        session.run(None, {})
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    run_options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        session.run(None, {"x": X}, run_options)


@both
def test_a_value_shares_its_memory_with_numpy_and_over_dlpack(ort):
    for dtype, number, name in [(np.float32, 1, "float"), (np.int64, 7, "int64")]:
        array = np.arange(6, dtype=dtype).reshape(2, 3)
        for value in (ort.OrtValue.ortvalue_from_numpy(array), ort.OrtValue.from_dlpack(array)):
            assert (value.shape(), value.element_type()) == ([2, 3], number)
            assert (value.data_type(), value.device_name()) == (f"tensor({name})", "cpu")
            assert value.data_ptr() == array.ctypes.data == np.from_dlpack(value).ctypes.data
            assert (value.is_tensor(), value.tensor_size_in_bytes()) == (True, array.nbytes)
            value.update_inplace(array + 1)
            assert value.numpy().tolist() == np.asarray(value).tolist() == array.tolist()
        assert array[0, 0] == 2
        assert ort.OrtValue.ortvalue_from_shape_and_type([4], number).numpy().dtype == dtype
    with pytest.raises(RuntimeError, match="contiguous"):
        ort.OrtValue.from_dlpack(X.T)


def test_a_value_keeps_its_memory_alive_and_may_have_types_that_numpy_lacks():
    value = tunesmith.OrtValue
    bits = np.float32([1, 2]).astype(ml_dtypes.bfloat16).view(np.uint16)
    back = value.from_dlpack(value.ortvalue_from_numpy_with_onnx_type(bits.copy(), 16))
    assert (back.data_type(), back.numpy().tolist()) == ("tensor(bfloat16)", [1, 2])
    large = np.from_dlpack(value.from_dlpack(np.ones(10**7)))
    assert large.sum() == 10**7
    for number in [*range(1, 8), *range(9, 14), *range(16, 27)]:
        made = value.ortvalue_from_shape_and_type([1], number)
        assert made.numpy().dtype == helper.tensor_dtype_to_np_dtype(number)
        assert made.element_type() == number


@both
def test_bound_memory_is_read_and_written_at_each_run(ort):
    session, x, y = ort.InferenceSession(save()), X.copy(), np.zeros((3, 48), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("up")
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    for _ in range(2):
        x *= -1
        session.run_with_iobinding(binding)
        assert_right(y, x @ W)
        up, copy = binding.copy_outputs_to_cpu()
        assert (up.tolist(), copy.tolist()) == ((y > 0).tolist(), y.tolist())
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data

    binding.bind_cpu_input("x", X[:2])
    with pytest.raises(Exception, match="2, ?48"):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    place = ort.OrtValue.ortvalue_from_shape_and_type([2, 48], np.float32)
    binding.bind_ortvalue_output("y", place)
    session.run_with_iobinding(binding)
    assert_right(place.numpy(), X[:2] @ W)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core takes one run at a time")
def test_runs_of_one_thread_each_do_not_wait_for_each_other():
    session, inside = tunesmith.InferenceSession(save(), threads=1), threading.Barrier(2)

    def meet(name, tensor, dtype):
        return inside.wait(timeout=60)

    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(session._model.run, ["y"], {"x": X}, meet)
        wait_until(lambda: inside.n_waiting == 1)
        assert_right(session.run(["y"], {"x": X})[0], X @ W)
        inside.wait()
        first.result()
        inputs = [random(rows, 64) for rows in range(1, 200)]
        outputs = pool.map(lambda x: session.run(["y"], {"x": x})[0], inputs)
        for x, y in zip(inputs, outputs, strict=True):
            assert_right(y, x @ W)


@pytest.mark.parametrize(
    "rows, seen, as_bytes, flag",
    [("rows", [5, 5, 40], False, "--dim=rows=5,40"), (None, [7], True, "--shape=x=7..7x64")],
)
def test_tuning_is_for_the_sizes_seen_and_outlasts_the_session(rows, seen, as_bytes, flag):
    path = save(rows, weights=2 * W)
    model = Path(path).read_bytes() if as_bytes else path
    session = tunesmith.InferenceSession(model, threads=1)
    for size in seen:
        session.run(None, {"x": random(size, 64)})
    result = session.tune(trials=1)
    assert {f"f32[{size},64]" in str(result["workloads"]) for size in seen} == {True}
    assert session.tune(trials=1)["trials"] == 0

    tune("compile", path, "-o", "tuned.so", "--require-tuned", "--threads", 1, flag)
    for tuned in (session, tunesmith.InferenceSession(model, threads=1)):
        library = Path(tuned._model.answer["library"])
        assert library.read_bytes() == Path("tuned.so").read_bytes()
        assert_right(tuned.run(["y"], {"x": X})[0], X @ (2 * W))


def test_a_decoder_that_keeps_its_cache_is_tuned_between_conversations():
    session = tunesmith.InferenceSession(decoder(), keep_cache=True, threads=1)
    Conversation(session, 1).say(1)
    with pytest.raises(tunesmith.Error, match="reset"):
        session.tune(trials=1)
    session.reset()
    assert session.tune(trials=1)["trials"] > 0
    Conversation(session, 2).say(3, 1, 1)


def test_tuning_never_switches_to_other_weights():
    session = tunesmith.InferenceSession(save(3), threads=1)
    save(3, weights=-W)
    with pytest.raises(tunesmith.Error, match="has changed since it was loaded"):
        session.tune(trials=1)
    assert_right(session.run(["y"], {"x": X})[0], X @ W)


def test_many_sizes_are_thinned_and_fixed_and_derived_ones_stay_so():
    shapes = {"past": ["batch", "old"], "x": ["batch", "new"], "mask": ["batch", "old + new"]}
    nodes = [node("Concat", "past x", "all", axis=1), node("Mul", "all mask")]
    onnx.save(make_model(nodes, shapes), "model.onnx")
    session = tunesmith.InferenceSession("model.onnx", dims={"batch": 2})
    for old in range(80):
        session.run(None, {"past": random(2, old), "x": random(2, 1), "mask": random(2, old + 1)})
    model = session._model
    sizes = sizes_to_tune(model.signature, model.declared_names("inputs"), model.runs, {})
    assert sizes["dims"] == {"batch": 2, "old": "9,29,49,69", "new": "1..1"}


@pytest.mark.parametrize("shape", [["n", 3], None])
def test_a_model_that_needs_its_sizes_is_compiled_for_each_run(shape):
    model = make_model([node("Squeeze", "x", "t"), node("Neg", "t")], {"x": ["n", 3]})
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, shape))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, None))
    model.ir_version = 10
    onnx.save(model, "model.onnx")
    with pytest.warns(UserWarning, match="for each new set of shapes"):
        ours = tunesmith.InferenceSession("model.onnx", threads=1)
    theirs = onnxruntime.InferenceSession("model.onnx")
    os.remove("model.onnx")
    assert described(ours) == described(theirs)
    for rows in (1, 2, 2, 1, 2):
        feed = {"x": random(rows, 3)}
        assert_right(ours.run(None, feed)[0], theirs.run(None, feed)[0])
    if shape:
        assert "f32[2,3]" in str(ours.tune(trials=1)["workloads"])
        with pytest.raises(tunesmith.Error, match=r"has shape \[2, 4\], expected \[None, 3\]"):
            ours.run(None, {"x": random(2, 4)})


def test_what_no_size_can_cure_is_refused_at_once():
    for nodes, size, options, words in [
        ([node("Unheard", "x")], "n", {}, "Unheard"),
        ([node("MatMul", "x x")], 2, {}, "MatMul"),
        ([node("Neg", "x")], "n", {"dims": {"m": 1}}, "names no dimension"),
    ]:
        with pytest.raises(tunesmith.Error, match=words):
            tunesmith.InferenceSession(save_model(nodes, {"x": [size, 3]}), **options)


def test_the_module_can_be_handed_to_a_program_under_the_other_name():
    save()
    in_own_process("""if True:
        import sys, tunesmith
        sys.modules["onnxruntime"] = tunesmith
        from onnxruntime import InferenceSession, __version__
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        try:
            InferenceSession("model.onnx").run(None, {"x": [1]})
        except InvalidArgument:
            sys.exit(0)
        sys.exit(1)""")


def test_the_cuda_provider_is_the_gpu_and_values_stay_there():
    save()
    program = f"""if True:
        import numpy as np, tunesmith as ort
        from driver import assert_right, random
        x, w = random(3, 64), random(64, 48)
        assert (ort.get_available_providers()[0], ort.get_device()) == ("{CUDA}", "GPU")
        assert ort.InferenceSession("model.onnx").get_providers() == ["{CPU}"]
        session = ort.InferenceSession("model.onnx", providers=ort.get_available_providers())
        assert session.get_providers()[0] == "{CUDA}"
        assert_right(session.run(["y"], dict(x=x))[0], x @ w)

        value = ort.OrtValue.from_dlpack(ort.OrtValue.ortvalue_from_numpy(x, "cuda", 0))
        assert value.__dlpack_device__() == (2, 0)
        assert_right(session.run(["y"], dict(x=value))[0], x @ w)
        binding = session.io_binding()
        binding.bind_input("x", "cuda", 0, np.float32, x.shape, value.data_ptr())
        binding.bind_output("y", "cuda")
        binding.bind_output("up")
        value.update_inplace(-x)
        session.run_with_iobinding(binding)
        assert [output.device_name() for output in binding.get_outputs()] == ["cuda", "cpu"]
        y, up = binding.copy_outputs_to_cpu()
        assert_right(y, -x @ w)
        assert (up == (y > 0)).all()"""
    in_own_process(program, LD_LIBRARY_PATH=str(Path(TUNE).parents[1] / "stand-in"))
