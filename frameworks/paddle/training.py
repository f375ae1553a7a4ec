"""What both styles train with: the optimizer, and the state that goes in and out."""

import numpy as np
import paddle
from paddle import Tensor, nn

from samestep.worker.contract import Job, Optimizer, State, Tensors

from .network import Network, widened
from .operators import Operators


def make_optimizer(record: Optimizer, parameters: list[Tensor]) -> paddle.optimizer.Optimizer:
    rate, decay = float(record.learning_rate), float(record.weight_decay)
    clip = nn.ClipGradByGlobalNorm(record.clip_norm) if record.clip_norm else None
    if record.kind == "adamw":
        return paddle.optimizer.AdamW(rate, *record.betas, record.epsilon, parameters, decay, grad_clip=clip)
    shared = {"parameters": parameters, "weight_decay": decay or None, "grad_clip": clip}
    if record.kind == "adam":
        return paddle.optimizer.Adam(rate, *record.betas, record.epsilon, **shared)
    if record.momentum:
        return paddle.optimizer.Momentum(rate, record.momentum, **shared)
    return paddle.optimizer.SGD(rate, **shared)


class Training:
    """A trainer without its loop."""

    def __init__(self, job: Job, weights: Tensors, examples: Tensors, operators: Operators) -> None:
        self.job, self.network = job, Network(job, weights, operators)
        self.parameters = {name: self.network.tensors[name] for name in job.graph.parameters}
        self.optimizer = make_optimizer(job.optimizer, list(self.parameters.values()))
        self.moment_names = [[], ["velocity"], ["moment1", "moment2"]][job.optimizer.moments]
        # An optimizer has no state before its first step, unless it is given one.
        initial = self._accumulators(State.initial(weights, job.graph.parameters, job.optimizer))
        self.optimizer.set_state_dict({key: paddle.to_tensor(each) for key, each in initial.items()})
        seed_dropout(0)
        self.feed(examples)

    def feed(self, examples: Tensors) -> None:
        self.examples = [widened(examples[name]) for name in self.network.inputs]

    def use_dropout(self, on: bool) -> None:
        self.network.operators.dropping = on

    def state(self) -> State:
        kept = self.optimizer.state_dict()
        return State(
            {name: self.network.tensors[name].numpy() for name in self.job.graph.weights},
            tuple(
                {name: kept[self._key(name, role)].numpy() for name in self.parameters} for role in self.moment_names
            ),
        )

    def load(self, state: State) -> None:
        for name, array in state.weights.items():
            self.network.tensors[name].set_value(array)
        kept = self.optimizer.state_dict()  # `set_state_dict` would hold on to a second copy
        for key, array in self._accumulators(state).items():
            kept[key].set_value(array)
        seed_dropout(state.steps)

    def device(self) -> str:
        return "gpu" if self.network.parameters()[0].place.is_gpu_place() else "cpu"

    def _accumulators(self, state: State) -> Tensors:
        """The state as the optimizer's `state_dict` has it. Adam counts steps by the betas' powers for the next one."""
        roles = dict(zip(self.moment_names, state.moments, strict=True))
        for number, beta in enumerate(self.job.optimizer.betas if self.job.optimizer.kind != "sgd" else (), start=1):
            power = np.array([beta], np.float32) ** np.float32(state.steps + 1)
            roles[f"beta{number}_pow_acc"] = dict.fromkeys(self.parameters, power)
        return {self._key(name, role): arrays[name] for role, arrays in roles.items() for name in self.parameters}

    def _key(self, name: str, role: str) -> str:
        return f"{self.parameters[name].name}_{role}_0"


def seed_dropout(steps: int) -> None:
    """Each node has masks of its own."""
    paddle.seed(steps * paddle.distributed.get_world_size() + paddle.distributed.get_rank())
