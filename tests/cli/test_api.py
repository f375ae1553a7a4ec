import pytest

from samestep import api


def test_a_run_comes_back_as_a_frame_and_is_saved(small_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(api.BadInput, match="no run is saved"):
        api.load()
    frame = api.run(framework="numpy", model=small_model(), threads=[1, 4096])
    assert frame[["threads", "status"]].values.tolist() == [[1, "ok"], [4096, "unavailable"]]
    assert frame.step_seconds[0] > 0 and frame.step_seconds.isna()[1]
    assert api.load().equals(frame) and len(api.load(1, 1)) == 4


def test_bad_input_is_raised():
    with pytest.raises(api.BadInput, match="did you mean torch"):
        api.run(framework="pytorch")
    with pytest.raises(api.BadInput, match="did you mean threads"):
        api.run(thread=1)
