"""Greedy generation in PyTorch, written for speed: fused projections, packed weights, and caches made once."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]
# From the new tokens of each sequence, and the number of earlier ones, to the scores of the next.
Step = Callable[[Tensor, int], Tensor]
Layer = Callable[[Tensor], Tensor]
# From a matrix [inputs, outputs], a bias, and the usual number of rows.
Dense = Callable[[Tensor, Tensor, int], Layer]


@dataclass(frozen=True)
class Model:
    """A transformer with learned positions and tied embeddings, or without heads an LSTM."""

    width: int
    layers: int
    heads: int
    classes: int


def plain(matrix: Tensor, bias: Tensor, _rows: int) -> Layer:
    return lambda x: torch.addmm(bias, x, matrix)


def packed(matrix: Tensor, bias: Tensor, rows: int) -> Layer:
    """With oneDNN's own layout, as `torch.compile` has it for frozen weights. It wins on all but small matrices."""
    weight = torch.ops.mkldnn._reorder_linear_weight(matrix.T, rows)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def transformer(model: Model, weights: Weights, layer_of: Dense, batch: int, steps: int) -> Step:
    width, table = model.width, weights["embedded.E"]
    caches = torch.zeros(model.layers, 2, batch, model.heads, steps, width // model.heads)

    def dense(name: str, *parts: str) -> Layer:
        pieces = ([weights[f"{name}.{kind}{part}"] for part in parts] for kind in "Wb")
        matrix, bias = (torch.cat(some, -1) if len(some) > 1 else some[0] for some in pieces)
        return layer_of(matrix, bias, batch)

    def norm(name: str) -> tuple[Tensor, Tensor]:
        return weights[f"{name}.scale"], weights[f"{name}.bias"]

    layers = [
        (norm(f"{name}.a"), dense(f"{name}.mixed", *"qkv"), dense(f"{name}.mixed", "o"))
        + (norm(f"{name}.b"), dense(f"{name}.wide", ""), dense(f"{name}.out", ""))
        for name in (f"stack.{layer + 1}" for layer in range(model.layers))
    ]
    positions, last_norm, pairs = weights["placed.P"], norm("hidden"), [tuple(cache) for cache in caches]
    head = layer_of(table.T, torch.zeros(model.classes), batch)

    def step(tokens: Tensor, earlier: int) -> Tensor:
        new = tokens.shape[1]
        x = (functional.embedding(tokens, table) + positions[earlier : earlier + new]).view(-1, width)
        for (first, qkv, project, second, widen, narrow), (keys, values) in zip(layers, pairs):
            joined = qkv(functional.layer_norm(x, (width,), *first))
            query, key, value = joined.view(batch, new, 3, model.heads, -1).permute(2, 0, 3, 1, 4)
            keys.narrow(2, earlier, new).copy_(key)
            values.narrow(2, earlier, new).copy_(value)
            seen = keys.narrow(2, 0, earlier + new), values.narrow(2, 0, earlier + new)
            found = functional.scaled_dot_product_attention(query, *seen, is_causal=new > 1)
            x += project(found.transpose(1, 2).reshape(-1, width))
            x += narrow(functional.gelu(widen(functional.layer_norm(x, (width,), *second))))
        return head(functional.layer_norm(x.view(batch, new, width)[:, -1], (width,), *last_norm))

    return step


def lstm(model: Model, weights: Weights, layer_of: Dense, batch: int, _steps: int) -> Step:
    def cell(name: str) -> Callable[[Tensor, list[Tensor]], list[Tensor]]:
        if layer_of is plain:
            # PyTorch's own cell, with the gates in its order.
            order = torch.arange(4 * model.width).view(4, -1)[[0, 2, 1, 3]].flatten()
            own = [weights[f"{name}.{part}"].index_select(-1, order).t() for part in "WHb"]
            return lambda x, state: list(torch.lstm_cell(x, state, *own))
        gates = layer_of(torch.cat([weights[f"{name}.W"], weights[f"{name}.H"]]), weights[f"{name}.b"], batch)

        def advance(x: Tensor, state: list[Tensor]) -> list[Tensor]:
            sums = gates(torch.cat([x, state[0]], 1))
            first, _, forget, output = sums.sigmoid().chunk(4, 1)
            memory = torch.addcmul(forget * state[1], first, sums.narrow(1, model.width, model.width).tanh())
            return [memory.tanh().mul_(output), memory]

        return advance

    cells = [cell(f"stack.{layer + 1}.out") for layer in range(model.layers)]
    table, head = weights["embedded.E"], layer_of(weights["logits.W"], weights["logits.b"], batch)
    states = [[torch.zeros(batch, model.width)] * 2] * model.layers

    def step(tokens: Tensor, _earlier: int) -> Tensor:
        for x in functional.embedding(tokens, table).unbind(1):
            for layer, advance in enumerate(cells):
                states[layer] = advance(x, states[layer])
                x = states[layer][0]
        return head(x)

    return step


def generate(
    model: Model, weights: Weights, layer_of: Dense, prompts: list[list[int]], length: int
) -> tuple[list[list[int]], list[float]]:
    """The tokens; and the seconds from the loaded weights to the first of them, and from there to the last."""
    with torch.inference_mode():
        times, tokens, earlier, made = [time.perf_counter()], torch.tensor(prompts), 0, []
        step = (transformer if model.heads else lstm)(model, weights, layer_of, len(prompts), len(prompts[0]) + length)
        for _ in range(length):
            scores, earlier = step(tokens, earlier), earlier + tokens.shape[1]
            tokens = scores.argmax(-1, keepdim=True)
            made.append(tokens)
            times.append(time.perf_counter())
        return torch.cat(made, 1).tolist(), [times[1] - times[0], times[-1] - times[1]]
