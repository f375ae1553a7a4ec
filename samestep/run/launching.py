"""From a case to the launcher of its workers."""

from samestep.errors import Unsupported
from samestep.launch.launchers import Announce, Launcher
from samestep.launch.nodes.shards import check_split
from samestep.measure.case import Case
from samestep.run.plan import Plan
from samestep.worker.contract import OWN_STYLES


def launcher_for(case: Case, plan: Plan, announce: Announce) -> Launcher:
    """Make ready whatever the case needs, or raise NoTiming."""
    check_support(case)
    if case.nodes > 1 and case.workload.network.frozen:
        raise Unsupported("a frozen body's one pass exchanges no gradients; time it on one node")
    if case.nodes > 1 and case.workload.network.fixed_batch:
        raise Unsupported("a fixed batch can't be shared among nodes; export the model with a dynamic batch axis")
    check_split(case.workload.batch_size, case.nodes)
    return plan.places.launcher(
        case.framework, announce, device=case.device, precision=case.precision, threads=case.threads, nodes=case.nodes
    )


def check_support(case: Case) -> None:
    manifest = case.framework.manifest
    precisions = manifest.precisions.get(case.device)  # type: ignore[call-overload]
    if case.style not in (*manifest.styles, *OWN_STYLES):
        raise Unsupported(f"{manifest.title} has no {case.style} style")
    if case.workload.task not in manifest.tasks:
        raise Unsupported(f"{manifest.title} can't {case.workload.task}")
    if not precisions:
        raise Unsupported(f"{manifest.title} doesn't run on a {case.device.upper()}")
    if case.precision not in precisions:
        raise Unsupported(f"{manifest.title} has no {case.precision} on a {case.device.upper()}")
