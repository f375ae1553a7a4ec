import pytest

from samestep import catalog
from samestep.data.schema import Schema
from samestep.errors import BadInput
from samestep.graph.cost import parameters, training_flops
from samestep.importers.loading import load_model
from samestep.results.runs import load_run
from samestep.run.workloads import choose_workloads

DIGITS = Schema("image", (28, 28, 1), 10)
PHOTOS = Schema("image", (224, 224, 3), 1000)
TEXT = Schema("text", (50,), 10, 80_000)
END = '{ kind = "flatten" }, { kind = "classifier" }'

WORDS = """input = "text"
loss = "absolute_error"
layers = [
  { kind = "embedding", size = 8 }, { kind = "attention", heads = 2, causal = true }, { kind = "silu" },
  { kind = "gru", units = 4 }, { kind = "gelu", exact = true }, { kind = "softplus" }, { kind = "classifier" },
]
training = { data = "texts.toml", optimizer = "adamw", betas = [0.8, 0.9], epsilon = 1e-6, clip_norm = 1 }
"""
PIXELS = """input = "image"
loss = "binary_cross_entropy"
layers = [
  { kind = "conv2d", filters = 6, kernel = 3, groups = 2 }, { kind = "relu6" }, { kind = "global_avg_pool" },
  { kind = "leaky_relu", slope = 0.2 }, { kind = "classifier" },
]
training = { data = "images.toml", weight_decay = 0.1 }
"""


@pytest.fixture
def layers_of(tmp_path):
    def load(content, schema=DIGITS):
        (tmp_path / "my.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_model(str(tmp_path / "my.toml")).network(schema).identity

    return load


@pytest.mark.parametrize(
    ("model", "schema", "count"),
    [
        ("lr", Schema("table", (1024,), 2), 1_025),
        ("lstm", TEXT, 80_000 * 128 + 4 * 128 * 257 + 1_290),
        ("lenet", DIGITS, 29_330),
        ("lenet5", DIGITS, 61_706),
        ("resnet50", PHOTOS, 25_557_032),
        ("resnet50-transfer", PHOTOS, 25_557_032),
    ],
)
def test_bundled_models_have_their_known_sizes(model, schema, count):
    assert parameters(load_model(model).network(schema).graph_for(2)) == count


def test_flops_are_those_of_the_plain_products():
    lstm, lenet = (
        load_model(name).network(schema).graph_for(1) for name, schema in (("lstm", TEXT), ("lenet", DIGITS))
    )
    assert training_flops(lstm) == 2 * (3 * (50 * 256 * 512 + 1280) - 128 * 512)  # the first state needs no gradient
    assert training_flops(lenet) == 2 * (2 * 576 * 500 + 3 * 28_800)


def test_the_default_cases_still_match_those_of_an_earlier_release():
    old = load_run(catalog.ROOT / "tests/report/run-of-0.1.0.json").results
    digests = {each.model.name: each.problem.digest for each in choose_workloads({})}
    assert digests == {"lr": "6104f9e90cb2", "lstm": "4e29d5db28c2", "lenet": "63a65ddb97e7"}
    assert old and all(digests[result.model] == result.digest for result in old)


def test_the_newer_layers_and_fields_verify(measure, tmp_path):
    (tmp_path / "texts.toml").write_text(
        'source = "synthetic-text"\nexamples = 60\nclasses = 3\ntokens = 6\nshortest = 2\nvocabulary = 30'
    )
    (tmp_path / "images.toml").write_text('source = "synthetic-images"\nexamples = 60\nclasses = 2\nshape = [6, 6, 4]')
    (tmp_path / "words.toml").write_text(WORDS)
    (tmp_path / "pixels.toml").write_text(PIXELS)
    results = measure("verify", framework="numpy", model=[tmp_path / "words.toml", tmp_path / "pixels.toml"])
    assert [(each.status, each.reason, each.parameters) for each in results] == [
        ("ok", "", 240 + 288 + 168 + 5),
        ("ok", "", 121),
    ]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (f'{{ kind = "conv" }}, {END}', "layer 1 (conv): unknown kind 'conv' (did you mean conv2d?)"),
        (f"{{ units = 3 }}, {END}", "layer 1: `kind` is missing"),
        (f'{{ kind = "conv2d", filtres = 2, kernel = 3 }}, {END}', "unknown field 'filtres' (did you mean filters?)"),
        (f'{{ kind = "conv2d", filters = "2", kernel = 3 }}, {END}', "Expected `int`, got `str` - at `filters`"),
        (f'{{ kind = "conv2d", filters = 2 }}, {END}', "missing required field `kernel`"),
        (f'{{ kind = "conv2d", filters = 2, kernel = 29 }}, {END}', "a window of 29 doesn't fit its 28×28 input"),
        (f'{{ kind = "relu", slope = 1 }}, {END}', "this kind has no fields"),
        ('{ kind = "classifier" }', "gets an image of shape (28, 28, 1); put flatten or global_avg_pool before it"),
        ('{ kind = "flatten" }', "the last layer, and no other, must be"),
        (f'{{ kind = "embedding", size = 4 }}, {END}', 'the first layer of a model with input = "text"'),
        (
            f'{{ kind = "residual", layers = [{{ kind = "relu" }}, {{ kind = "max_pool", size = 2 }}] }}, {END}',
            "its layers give shape (14, 14, 1) but its shortcut (28, 28, 1)",
        ),
        (
            f'{{ kind = "residual", layers = [{{ kind = "rleu" }}] }}, {END}',
            "layer 1 (residual): layer 1 (rleu): unknown",
        ),
        (
            f'{{ kind = "residual", repeat = 999999999, layers = [{{ kind = "relu" }}] }}, {END}',
            "more than 2,000 layers",
        ),
        ('{ kind = "residual", layers = [' * 9 + '{ kind = "relu" }' + "] }" * 9 + f", {END}", "nest at most 8 deep"),
        (
            '{ kind = "flatten" }, { kind = "dense", units = 9000000 }, { kind = "classifier" }',
            "limit of 1,000,000,000",
        ),
    ],
)
def test_a_wrong_layer_names_the_file_the_layer_and_the_fix(layers_of, layers, message):
    with pytest.raises(BadInput, match=r"^my\.toml: ") as error:
        layers_of(f'input = "image"\nlayers = [{layers}]')
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("[training]\nlearningrate = 1", "[training]: unknown field 'learningrate' (did you mean learning_rate?)"),
        ("[training]\nlearning_rate = 0,01", "not valid TOML"),
        ("[training]\nlearning_rate = nan", "learning_rate"),
        ('[training]\noptimizer = "adagrad"', "unknown optimizer 'adagrad'; choose from sgd, adam"),
        ('[training]\noptimizer = "adam"\nmomentum = 0.9', "`momentum` belongs to sgd"),
        ("[training]\nbetas = [0.5, 0.5]", "`betas` and `epsilon` belong to adam and adamw"),
        ('loss = "mse"', "unknown loss 'mse'"),
        ('loss = "binary_cross_entropy"', "needs two classes, and the data has 10"),
        ("[trainig]", "did you mean training?"),
    ],
)
def test_wrong_training_settings_are_named(layers_of, rest, message):
    with pytest.raises(BadInput) as error:
        layers_of(f'input = "image"\nlayers = [{END}]\n{rest}')
    assert message in str(error.value)


def test_files_as_editors_save_them(layers_of):
    clean = f'# größe\ninput = "image"\n\nlayers = [{END}]\n'
    assert layers_of(clean.replace("\n", "\r\n").encode("utf-8-sig")) == layers_of(clean)
    assert layers_of(clean.replace('"flatten"', '"Flatten"').replace('"image"', '"Image"')) == layers_of(clean)
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(BadInput, match="save it as UTF-8"):
            layers_of(clean.encode(encoding))
