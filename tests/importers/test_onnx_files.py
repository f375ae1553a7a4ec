"""`--model FILE.onnx`, on small files that are written here."""

import os

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from samestep.errors import BadInput
from samestep.graph.evaluating import predict
from samestep.graph.rewriting import for_predicting
from samestep.importers.onnx.importing import import_onnx
from samestep.run.workloads import choose_workloads

PICTURES = """
net (float[{batch}, 3, 8, 8] pictures) => (float[{batch}, 5] chances) <float[4] twice = {{1, 1, 2, 2}}> {{
    a = Conv <pads = [1, 1, 1, 1]> (pictures, kernel, bias)
    b = BatchNormalization (a, scale, shift, mean, scale)
    c = Relu (b)
    d = Resize <mode = "linear"> (c, , twice)
    e = GlobalAveragePool (d)
    rows = Constant <value_ints = [{rows}, 4]> ()
    f = Reshape (e, rows)
    g = Gemm <transB = 1> (f, head)
    chances = Softmax (g)
}}"""
PICTURE_WEIGHTS = {"kernel": (4, 3, 3, 3), "bias": (4,), "scale": (4,), "shift": (4,), "mean": (4,), "head": (5, 4)}

TOKENS = """
net (int64[batch, length] ids, int64[batch, length] attention_mask) => (float[batch, length, 7] logits, int64[2] shape)
<int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}, int64[1] all = {9223372036854775807}, int64[1] first = {0}> {
    shape = Shape (ids)
    tokens = Gather (shape, one)
    places = Range (zero, tokens, one)
    a = Gather (table, ids)
    b = Gather (positions, places)
    c = Add (a, b)
    d = Cast <to = 1> (attention_mask)
    e = Unsqueeze (d, last)
    f = Mul (c, e)
    g = Slice (f, first, all, last)
    logits = MatMul (g, head)
}"""
TOKEN_WEIGHTS = {"table": (11, 6), "positions": (16, 6), "head": (6, 7)}

LINEAR = "net (float[n, 4] x) => (float[n, 3] y) {{ h = MatMul (x, w) \n {} }}"


@pytest.fixture
def written(tmp_path):
    def write(text, weights=None, opset=18, more="", **saving):
        imports = f'["" : {opset}, "mine" : 1, "com.microsoft" : 1]'
        model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {imports}> {text} {more}")
        random = np.random.default_rng(0)
        for name, shape in ({"w": (4, 3)} if weights is None else weights).items():
            array = shape if isinstance(shape, np.ndarray) else random.uniform(0.1, 1, shape).astype("float32")
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        (tmp_path / "in").mkdir(exist_ok=True)
        onnx.save(model, tmp_path / "in" / "net.onnx", **saving)
        return tmp_path / "in" / "net.onnx"

    return write


def workload(file, **given):
    return choose_workloads({"model": file} | given)[0]


def refusal(file, **given):
    with pytest.raises(BadInput) as caught:
        workload(file, **given)
    return str(caught.value)


def named(file, lines):
    file.with_suffix(".toml").write_text(f'source = "{file.name}"\n{lines}')
    return file.with_suffix(".toml")


def assert_computes_the_file(file, own, size, at_once=None):
    graph = for_predicting(own.network.graph_for(size))
    batch = own.dataset.train.read(graph, np.arange(size))
    found = predict(graph, own.problem.own_weights() | batch)[-1]
    evaluator, step = ReferenceEvaluator(str(file)), at_once or size
    for start in range(0, size, step):
        part = {name: each[start : start + step] for name, each in batch.items()}
        wanted = evaluator.run(None, part)[0]
        np.testing.assert_allclose(found[start : start + step], wanted, rtol=1e-4, atol=1e-6)


def test_weights_train_but_statistics_and_settings_do_not(written):
    file = written(PICTURES.format(batch="n", rows=-1), PICTURE_WEIGHTS)
    graph = (own := workload(file, batch_size=6)).problem.graph
    assert set(graph.parameters) == {"kernel", "bias", "scale", "shift", "head"}
    assert set(graph.buffers) == {"mean", "b.variance"}
    assert own.network.loss == "cross_entropy" and "softmax" not in graph.operators  # it is in the loss, once
    assert_computes_the_file(file, own, 3)


def test_another_loss_takes_the_probabilities_themselves(written):
    file = named(written(PICTURES.format(batch="n", rows=-1), PICTURE_WEIGHTS), 'loss = "squared_error"')
    assert {"softmax", "squared_error"} <= workload(file).problem.graph.operators


def test_equal_weights_train_apart_and_masks_and_numbers_do_not_train(written):
    nodes = "again = Identity (b) \n i = Add (h, b) \n j = Mul (i, again) \n k = Add (j, mask) \n y = Mul (k, number)"
    weights = {"w": (4, 3), "b": (3,), "mask": np.float32([0, 0, -1e9]), "number": np.array(2, "float32")}
    assert set(workload(written(LINEAR.format(nodes), weights)).problem.graph.parameters) == {"w", "b", "again"}


def test_rotary_tables_and_the_ones_of_a_group_norm_do_not_train(written):
    nodes = """shape = Constant <value_ints = [0, 1, 3]> () \n i = Reshape (h, shape)
        j = InstanceNormalization (i, ones, zeros) \n k = Mul (j, cosines) \n m = Mul (j, sines) \n y = Add (k, m)"""
    angles = np.arange(6, dtype="float32").reshape(2, 3)
    weights = {"w": (4, 3), "ones": np.float32([1]), "zeros": np.float32([0])}
    weights |= {"cosines": np.cos(angles), "sines": np.sin(angles)}
    assert workload(written(LINEAR.format(nodes), weights)).problem.graph.parameters == ("w",)


def test_an_attention_that_pytorch_wrote_out_is_whole_again_and_a_blind_query_gives_zeros(written):
    text = """net (float[n, 2, 4, 3] x, bool[n, 1, 4, 4] mask) => (float[n, 2, 4, 3] y)
    <float zero = {0}, float hidden = {-inf}> {
        q = MatMul (x, w) \n k = Transpose <perm = [0, 1, 3, 2]> (x) \n s = MatMul (q, k)
        m = Where (mask, zero, hidden) \n t = Add (s, m) \n p = Softmax (t)
        blind = IsNaN (p) \n safe = Where (blind, zero, p) \n y = MatMul (safe, x) }"""
    own = workload(file := written(text, {"w": (3, 3)}))
    assert "attention" in own.problem.graph.operators and "softmax" not in own.problem.graph.operators
    x, mask = np.random.default_rng(0).random((1, 2, 4, 3), "float32"), np.tri(4, k=-1, dtype=bool)[None, None]
    (found,) = predict(for_predicting(own.network.graph_for(1)), own.problem.own_weights() | {"x": x, "mask": mask})
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(found, ReferenceEvaluator(str(file)).run(None, {"x": x, "mask": mask})[0], 1e-5)
    assert not found[:, :, 0].any()


def test_weights_in_constant_nodes_train_where_there_are_no_others(written):
    text = (
        "net (float[n, 2] x) => (float[n, 1] y) { w = Constant <value = float[2, 1] {1, 2}> () \n y = MatMul (x, w) }"
    )
    own = workload(written(text, {}))
    assert (own.problem.graph.parameters, own.network.loss) == (("w",), "squared_error")


def test_a_batch_norm_in_training_mode_moves_its_statistics(written):
    nodes = "y, m, v = BatchNormalization <training_mode = 1> (h, scale, shift, mean, variance)"
    weights = {"w": (4, 3)} | dict.fromkeys(("scale", "shift", "mean", "variance"), (3,))
    assert set(workload(written(LINEAR.format(nodes), weights)).problem.graph.updates) == {"mean", "variance"}


def test_the_listing_says_what_trains_and_warns_of_folded_norms(written, samestep):
    text = PICTURES.format(batch="n", rows=-1).replace("BatchNormalization (a, scale, shift, mean, scale)", "Tanh (a)")
    listed = " ".join(samestep("list", "--model", written(text, PICTURE_WEIGHTS)).stdout.split())
    assert "3 stored tensors with 132 numbers" in listed and "not the model that it came from" in listed


def test_an_open_size_is_asked_for_and_the_advice_works(written):
    file = written(TOKENS, TOKEN_WEIGHTS)
    advice = refusal(file)
    assert "the size of length open" in advice
    file.with_suffix(".toml").write_text("\n".join(advice.splitlines()[1:]))
    assert "Gather" in refusal(file.with_suffix(".toml"))  # 128 tokens are more than it has positions for
    assert "did you mean length" in refusal(named(file, "sizes = { lenght = 8 }"))
    assert "--batch-size" in refusal(named(file, "sizes = { length = 8, batch = 2 }"))
    assert_computes_the_file(file, workload(named(file, "sizes = { length = 8 }")), 5)


def test_generated_tokens_fit_their_table_and_masks_pad(written):
    own = workload(named(written(TOKENS, TOKEN_WEIGHTS), "sizes = { length = 8 }"))
    batch = own.dataset.train.read(own.problem.graph, np.arange(256))
    ids, mask, labels = batch["ids"], batch["attention_mask"], batch["labels"]
    assert set(ids[mask == 1]) == set(range(1, 11)) and set(ids[mask == 0]) == {0}
    assert (np.diff(mask) <= 0).all() and mask[:, 0].all()
    assert labels.shape == (256, 8) and set(labels.ravel()) == set(range(7))
    assert any("left out: shape" in note for note in own.network.notes)


def test_columns_of_indices_fit_their_tables(written):
    text = """net (int64[n, 2] ids) => (float[n, 1, 1] y) {
        a, b = Split <axis = 1, num_outputs = 2> (ids) \n c = Gather (large, a) \n d = Gather (small, b)
        e = Add (c, d) \n y = Sigmoid (e) }"""
    own = workload(written(text, {"large": (50, 1), "small": (9, 1)}))
    ids = own.dataset.train.read(own.problem.graph, np.arange(256))["ids"]
    assert ids.max() == 8 and len(np.unique(ids)) > 4
    assert own.network.loss == "binary_cross_entropy" and "sigmoid" not in own.problem.graph.operators


def test_a_fixed_batch_size_is_kept(written):
    file = written(PICTURES.format(batch=2, rows=2), PICTURE_WEIGHTS)
    own = workload(file)
    assert own.batch_size == 2
    assert "exported for batches of 2, not 8" in refusal(file, batch_size=8)
    assert_computes_the_file(file, own, 6, at_once=2)
    assert_computes_the_file(file, own, 2)


@pytest.mark.parametrize("batch", ["n", 1])
def test_it_verifies_and_trains(written, measure, batch, tmp_path):
    file = written(PICTURES.format(batch=batch, rows=-1), PICTURE_WEIGHTS)
    file = named(file, "[training]\nepochs = 1")
    (result,) = measure("train", model=file, framework="numpy", style="tuned", output=tmp_path / "out")
    assert (result.reason, result.parameters) == ("", 140) and result.curves


@pytest.mark.exhaustive
def test_it_verifies_in_every_framework_whatever_its_names(written, samestep):
    model = onnx.load(file := written(PICTURES.format(batch="n", rows=-1), PICTURE_WEIGHTS))
    odd = {"pictures": "input:0", "kernel": "net/conv.1/kernel:0", "bias": "onnx::Conv_7", "head": "0", "shift": "a b"}
    for each in (*model.graph.input, *model.graph.initializer):
        each.name = odd.get(each.name, each.name)
    for node in model.graph.node:
        node.input[:] = [odd.get(name, name) for name in node.input]
    onnx.save(model, file)
    done = samestep("verify", "--model", file, "--batch-size", 4, "--threads", 1)
    assert (done.returncode, done.stdout.count(" same ")) == (0, 11), done.stdout + done.stderr


def test_functions_sequences_and_a_fixed_branch_are_written_out(written):
    nodes = """i = mine.Twice (h) \n s = SequenceConstruct (h, i) \n one = Constant <value_int = 1> ()
        j = SequenceAt (s, one) \n t = SequenceConstruct (j, h) \n k = ConcatFromSequence <axis = 1> (t)
        size = Size (x) \n many = Greater (size, one)
        y = If (many) <then_branch = a () => (float[n, 6] p) { p = Tanh (k) },
                       else_branch = b () => (float[n, 6] q) { q = Acosh (k) }>"""
    function = '<domain: "mine", opset_import: ["" : 18]> Twice (a) => (b) { b = Add (a, a) }'
    file = written(LINEAR.format(nodes), more=function)
    assert_computes_the_file(file, workload(file), 4)


def test_old_opsets_keep_their_meaning(written):
    nodes = """i = Unsqueeze <axes = [1]> (h) \n j = Concat <axis = 1> (i, i) \n k = Softmax (j)
        m = Slice <starts = [0], ends = [1], axes = [1]> (k) \n p = Squeeze <axes = [1]> (m)
        y = ReduceSum <axes = [1]> (p)"""
    graph = for_predicting((own := workload(written(LINEAR.format(nodes), opset=9))).network.graph_for(2))
    # Such a softmax is over all later axes, so each of the two copies has half.
    np.testing.assert_allclose(predict(graph, own.problem.own_weights() | {"x": np.eye(2, 4)})[0], [[0.5], [0.5]])


def test_all_that_is_refused_is_named_at_once(written):
    nodes = """a = Acosh (h) \n b = Acosh (a) \n c = com.microsoft.FastGelu (b) \n d = Det (c)
        e, scale, zero = DynamicQuantizeLinear (h) \n f = Pow (h, h) \n y = Sum (d, scale, f)"""
    message = refusal(written(LINEAR.format(nodes)))
    for words in ("Acosh (a and 1 more)", "com.microsoft.FastGelu", "Det", "quantized", "Pow", "FILE.py:FUNCTION"):
        assert words in message


@pytest.mark.parametrize(
    "nodes",
    [
        """s = ReduceSum <keepdims = 0> (h) \n c = Cast <to = 9> (s)
           y = If (c) <then_branch = a () => (float[n, 3] p) { p = Tanh (h) },
                       else_branch = b () => (float[n, 3] q) { q = Relu (h) }>""",
        """times = Constant <value_int = 3> ()
           y = Loop (times, , h)
               <body = a (int64 i, bool c, float[n, 3] p) => (bool c, float[n, 3] q) { q = Tanh (p) }>""",
    ],
)
def test_control_flow_is_refused(written, nodes):
    assert "control flow" in refusal(written(LINEAR.format(nodes)))


@pytest.fixture
def with_external_data(written):
    return written(LINEAR.format("y = Tanh (h)"), save_as_external_data=True, location="data", size_threshold=0)


def test_an_edit_to_the_weights_or_the_nodes_is_seen(written, with_external_data):
    before = workload(file := with_external_data)
    assert_computes_the_file(file, before, 2)
    data, times = file.with_name("data"), file.with_name("data").stat()
    data.write_bytes(np.ones(12, "float32").tobytes())
    os.utime(data, ns=(times.st_atime_ns, times.st_mtime_ns))
    after = workload(file)
    assert (after.problem.own_weights()["w"] == 1).all() and after.network.pretrained != before.network.pretrained
    assert workload(written(LINEAR.format("y = Relu (h)"))).problem.digest != before.problem.digest


@pytest.mark.parametrize("way", ["absolute", "parent", "link", "linked folder", "missing", "short"])
def test_external_data_stays_inside_the_folder(with_external_data, tmp_path, way):
    file, outside = with_external_data, with_external_data.with_name("data").rename(tmp_path / "data")
    file.with_name("link").symlink_to(outside)
    file.with_name("up").symlink_to(tmp_path)
    file.with_name("short").write_bytes(bytes(8))
    model = onnx.load(file, load_external_data=False)
    places = {"absolute": str(outside), "parent": "../data", "linked folder": "up/data"}
    model.graph.initializer[0].external_data[0].value = places.get(way, way)
    file.write_bytes(model.SerializeToString())
    assert "copy that file beside the model" in refusal(file)


def test_external_data_of_a_node_stays_inside_the_folder_too(written, tmp_path):
    file = written(LINEAR.format("c = Constant <value = float[3] {1, 2, 3}> () \n y = Add (h, c)"))
    (tmp_path / "data").write_bytes(bytes(12))
    model = onnx.load(file)
    model.graph.node[1].attribute[0].t.data_location = onnx.TensorProto.EXTERNAL
    model.graph.node[1].attribute[0].t.external_data.add(key="location", value=str(tmp_path / "data"))
    file.write_bytes(model.SerializeToString())
    assert "copy that file beside the model" in refusal(file)


def test_a_damaged_file_is_imported_or_refused_but_never_a_crash(written):
    whole = (file := written(PICTURES.format(batch="n", rows=-1), PICTURE_WEIGHTS)).read_bytes()
    for content in (b"", b"not a model", whole[: len(whole) // 2]):
        file.write_bytes(content)
        assert "damaged" in refusal(file)
    random, refused = np.random.default_rng(0), 0
    for _ in range(200):
        content = bytearray(whole)
        content[random.integers(len(whole))] = random.integers(256)
        file.write_bytes(content)
        try:
            import_onnx(file, {})
        except BadInput:
            refused += 1
    assert refused > 20


def test_what_is_too_large_is_refused_before_it_is_made(written):
    model = onnx.load(file := written(LINEAR.format("y = Tanh (h)")))
    model.graph.initializer[0].dims[:] = [10**6, 10**6]
    file.write_bytes(model.SerializeToString())
    assert "more than the limit" in refusal(file)
    os.truncate(file, 2**31)
    assert "more than an ONNX file can hold" in refusal(file)
    nodes = "a = Constant <value_int = 0> () \n b = Constant <value_int = 1000000000000> () \n c = Size (x)"
    assert "a constant of more than" in refusal(written(LINEAR.format(f"{nodes} \n y = Range (a, b, c)")))
    assert "lower its sizes" in refusal(named(written(TOKENS, TOKEN_WEIGHTS), "sizes = { length = 1000000000 }"))
    head = '<domain: "mine", opset_import: ["" : 18, "mine" : 1]>'
    doubling = " ".join(
        f"{head} F{n} (a) => (c) {{ b = mine.F{n + 1} (a) \n c = mine.F{n + 1} (b) }}" for n in range(40)
    )
    assert "more nodes than" in refusal(written(LINEAR.format("y = mine.F0 (h)"), more=doubling))
