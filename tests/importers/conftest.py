from pathlib import Path

import pytest


@pytest.fixture
def tiny():
    """A PyTorch model for --model, by its function's name."""
    return lambda function: f"{Path(__file__).with_name('pytorch') / 'tiny.py'}:{function}"
