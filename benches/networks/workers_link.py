"""Two network namespaces, joined only to each other, as stand-ins for two machines. It needs root and iproute2."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from workers_runs import Launcher

ADDRESSES = ("10.0.0.1", "10.0.0.2")
# A larger message waits for the receiver's consent, which queues behind what that is sending.
EAGER_BYTES = 4 << 20


def run(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextmanager
def two_machines(gigabits: float) -> Iterator[Launcher]:
    """Gives a launcher that starts a rank in each, on a core of its own. Each direction carries `gigabits` a second."""
    names = [f"tallow-{os.getpid()}-{number}" for number in range(2)]
    with ExitStack() as stack:
        for name in names:
            run(f"ip netns add {name}")
            stack.callback(run, f"ip netns delete {name}")
        run(f"ip link add wire netns {names[0]} type veth peer name wire netns {names[1]}")
        for name, address in zip(names, ADDRESSES):
            run(f"ip -n {name} address add {address}/24 dev wire")
            run(f"ip -n {name} link set lo up")
            run(f"ip -n {name} link set wire up")
            run(f"tc -n {name} qdisc add dev wire root tbf rate {gigabits}gbit burst 128kb latency 50ms")

        # In place of ssh. MPI tells machines apart by their names.
        agent = Path(stack.enter_context(tempfile.TemporaryDirectory()), "agent")
        enter = f"ip netns exec {names[1]} taskset -c 1 unshare --uts"
        agent.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "hostname second; $*"\n')
        agent.chmod(0o700)
        mpirun = f"ip netns exec {names[0]} taskset -c 0 mpirun --allow-run-as-root --bind-to none"
        mpirun += f" --mca plm_rsh_agent {agent} --mca pml ob1 --mca btl self,tcp --host {','.join(ADDRESSES)} -n 2"
        mpirun += f" --mca btl_tcp_eager_limit {EAGER_BYTES} --mca btl_tcp_max_send_size {EAGER_BYTES}"

        def launch(command: Sequence[str]) -> Sequence[str]:
            return [*mpirun.split(), *command]

        yield launch
