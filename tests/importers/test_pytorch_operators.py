import json
import subprocess
from pathlib import Path


def test_imported_operators_give_pytorchs_loss_and_gradients_and_written_out_ones_are_recovered(python_of):
    script = Path(__file__).with_name("pytorch") / "operators.py"
    found = json.loads(subprocess.run([python_of("torch"), "-B", script], capture_output=True, check=True).stdout)

    errors = {name: each["error"] for name, each in found.items()}
    assert len(errors) > 40
    assert {name: error for name, error in errors.items() if isinstance(error, str) or not error < 1e-6} == {}
    assert {"layer_norm", "rms_norm"} <= set(found["written-out norms"]["operators"])
    assert {"gelu", "silu"} <= set(found["written-out activations"]["operators"])
    assert found["written-out attention"]["keys"] == [[3, 2, 5, 6]]  # two heads, for the queries' four
    assert all(found[name]["dropout"] for name in ("written-out attention", "stochastic depth", "lstm", "transformer"))
