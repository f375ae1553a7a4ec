"""The tuned step as a fixed program: compiled, captured in CUDA graphs, or both."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch

from samestep.errors import Unavailable
from samestep.worker.contract import Array, Job, Weights, walk

from .training import compiles
from .tuned import Tuned

Program = Callable[[], None]

LAYERS_PER_CALL = 16  # a call costs as much as a small layer, so shallow models take several steps in one


class Replaying(Tuned):
    """A program takes no arguments. It finds its batches through `cursor`, which is on the device."""

    def __init__(self, job: Job, weights: Weights, inputs: Array, labels: Array) -> None:
        super().__init__(job, weights, inputs, labels)
        self.cursor = self.total.new_zeros(1, dtype=torch.long)
        self.block = max(1, min(len(self.inputs), LAYERS_PER_CALL // len(list(walk(job.layers)))))
        with self._undone():
            self.single, self.several = self._programs()

    def train(self, start: int, steps: int) -> float:
        self.total.zero_()
        self.cursor.fill_(start)
        blocks, rest = divmod(steps, self.block)
        for _ in range(blocks):
            self.several()
        for _ in range(rest):
            self.single()
        return self.total.item() / steps

    def _advance(self, steps: int) -> None:
        for ahead in range(steps):
            batch = self.cursor + ahead if ahead else self.cursor
            self.step(self.inputs.index_select(0, batch)[0], self.labels.index_select(0, batch)[0])
        self.cursor += steps

    def _programs(self) -> tuple[Program, Program]:
        single: Program = partial(self._advance, 1)
        several: Program = partial(self._advance, self.block)
        gpu = self.job.device == "gpu"
        if compiles(self.job) and len(self.job.layers) == 1:
            # Compiling takes as many times longer as there are steps, which only a lone layer repays.
            single, several = self._compiled(single), self._compiled(several)
        elif compiles(self.job):
            single = self._compiled(single, autotune=gpu and self.block > 1)  # minutes on a deep model
            several = _repeated(single, self.block)
        if gpu:
            single = self._captured(single)
            several = self._captured(several) if self.block > 1 else single
        return single, several

    def _compiled(self, program: Program, autotune: bool = False) -> Program:
        """torch.compile stops at `backward`, so make_fx first records the whole step, gradients included."""
        from torch.fx.experimental.proxy_tensor import make_fx  # a second's import that other recipes skip

        compiler = "gcc" if self.job.device == "gpu" else "clang++" if sys.platform == "darwin" else "g++"
        if not shutil.which(compiler):
            raise Unavailable(f"torch.compile needs {compiler}; install it, or use another recipe")
        options = {
            "assert_indirect_indexing": False,  # or the innermost loops check the cursor
            "coordinate_descent_tuning": autotune,
        }
        self.cursor.zero_()
        traced = make_fx(lambda: program())()
        compiled = torch.no_grad()(torch.compile(traced, fullgraph=True, dynamic=False, options=options))
        self.cursor.zero_()
        compiled()
        return compiled

    def _captured(self, program: Program) -> Program:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.cursor.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            program()  # the libraries choose kernels and allocate on first use, which a capture forbids
        with torch.cuda.graph(graph, stream=stream):
            program()
        return graph.replay

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Tracing and warming up take real steps."""
        updates = self.updates
        state = [*self.model.state_dict().values(), *updates.first, *updates.second, *updates.counts]
        saved = [tensor.clone() for tensor in state]
        yield
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)


def _repeated(program: Program, times: int) -> Program:
    def repeated() -> None:
        for _ in range(times):
            program()

    return repeated
