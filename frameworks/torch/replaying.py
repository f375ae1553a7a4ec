"""The tuned step as a fixed program: compiled, captured in CUDA graphs, or both."""

from collections.abc import Callable
from functools import partial

import torch

from samestep.worker.contract import Job, State, Tensors

from .fused import Compilable
from .training import require_compiler
from .tuned import Tuned, compiles

Program = Callable[[], None]

NODES_PER_CALL = 64  # a call costs as much as a few small nodes, so small graphs take several steps in one
LONGEST_BLOCK = 16  # steps
UNROLLED = 4  # nodes: compiling takes as many times longer as there are steps, which only a lone layer repays


class Replaying(Tuned):
    """A program takes no arguments. It finds its batches through `cursor`, which is on the device."""

    def __init__(self, job: Job, weights: Tensors, examples: Tensors) -> None:
        super().__init__(job, weights, examples)
        graph, batches = job.graph, len(self.examples[job.graph.inputs[0]])
        self.cursor = self.total.new_zeros(1, dtype=torch.long)
        self.block = max(1, min(batches, LONGEST_BLOCK, NODES_PER_CALL // len(graph.nodes)))
        self.programs = dict.fromkeys((True, False), self._programs())  # with dropout and without
        # PyTorch's own kernels take their dropout rate as a constant, so switching them off takes other programs.
        if any(node.settings.get("dropout") for node in graph.nodes) or (graph.has_dropout and not compiles(job)):
            self.use_dropout(False)
            self.programs[False] = self._programs()
            self.use_dropout(True)
        self.load(State.initial(weights, graph.parameters, job.optimizer))  # tracing and warming up take real steps

    def use_dropout(self, on: bool) -> None:
        super().use_dropout(on)
        if isinstance(self.op, Compilable):
            self.op.rate_factor.fill_(on)

    def train(self, start: int, steps: int) -> float:
        self.total.zero_()
        self.cursor.fill_(start)
        (single, several), (blocks, rest) = self.programs[self.op.dropping], divmod(steps, self.block)
        for _ in range(blocks):
            several()
        for _ in range(rest):
            single()
        return self.total.item() / steps

    def _advance(self, steps: int) -> None:
        for ahead in range(steps):
            batch = self.cursor + ahead if ahead else self.cursor
            self.step(each.index_select(0, batch)[0] for each in self.examples.values())
        self.cursor += steps

    def _programs(self) -> tuple[Program, Program]:
        single: Program = partial(self._advance, 1)
        several: Program = partial(self._advance, self.block)
        gpu, graph = self.job.device == "gpu", self.job.graph
        # A compiled program draws all its seeds at once, so the masks of a block would not be those of its steps.
        if compiles(self.job) and len(graph.nodes) <= UNROLLED and len(graph.parameters) <= 2 and not graph.has_dropout:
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

        require_compiler(self.job)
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


def _repeated(program: Program, times: int) -> Program:
    def repeated() -> None:
        for _ in range(times):
            program()

    return repeated
