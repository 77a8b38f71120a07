"""JAX on the two networks where it is faster than PyTorch. A step is one compiled function, in place."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from peer import rate, serve
from workloads import WORKLOADS

Layers = list[tuple[jax.Array, jax.Array]]
Adam = tuple[Layers, Layers, Layers, jax.Array]
Bag = tuple[jax.Array, Layers]
RANDOM = np.random.default_rng(0)


def layers(*widths: int) -> Layers:
    return [
        (jnp.asarray(RANDOM.normal(0, 0.05, shape), jnp.float32), jnp.zeros(shape[1])) for shape in pairwise(widths)
    ]


def loss(model: Layers, x: jax.Array, labels: jax.Array) -> jax.Array:
    for weights, bias in model:
        x = jax.nn.relu(x) @ weights + bias
    return -jnp.take_along_axis(jax.nn.log_softmax(x), labels[:, None], 1).mean()


def adamw_step(state: Adam, x: jax.Array, labels: jax.Array) -> Adam:
    model, first, second, count = state
    gradient, count = jax.grad(loss)(model, x, labels), count + 1
    first = jax.tree.map(lambda old, g: 0.9 * old + 0.1 * g, first, gradient)
    second = jax.tree.map(lambda old, g: 0.999 * old + 0.001 * g * g, second, gradient)
    step, correction = 1e-3 / (1 - 0.9**count), 1 / (1 - 0.999**count)
    model = jax.tree.map(
        lambda p, m, v: p * (1 - 1e-5) - step * m / (jnp.sqrt(v * correction) + 1e-8), model, first, second
    )
    return model, first, second, count


def bag_step(state: Bag, words: jax.Array, labels: jax.Array) -> Bag:
    table, head = state
    of_head, of_sums = jax.grad(loss, (0, 1))(head, table[words].sum(1), labels)
    return table.at[words].add(-1e-3 * of_sums[:, None]), jax.tree.map(lambda p, g: p - 1e-3 * g, head, of_head)


def measure(name: str, seconds: float, _: Path) -> float:
    workload = WORKLOADS[name]
    labels = jnp.asarray(RANDOM.integers(workload.classes, size=workload.minibatch))
    rule: Any
    state: Any
    inputs: Any
    if workload.is_sparse:
        rule, state = bag_step, (layers(workload.shape[0], 128)[0][0], layers(128, workload.classes))
        inputs = RANDOM.integers(workload.shape[0], size=(20, workload.minibatch, workload.words))
    else:
        model = layers(784, 400, 400, 10)
        rule, state = adamw_step, (model, *(jax.tree.map(jnp.zeros_like, model) for _ in range(2)), jnp.zeros(()))
        inputs = RANDOM.random((20, workload.minibatch, *workload.shape), np.float32)
    step, minibatches = jax.jit(rule, donate_argnums=0), list(map(jnp.asarray, inputs))

    def steps() -> None:
        nonlocal state
        for x in minibatches:
            state = step(state, x, labels)
        jax.block_until_ready(state)

    return rate(steps, seconds) * len(minibatches) * workload.minibatch


if __name__ == "__main__":
    serve(measure)
