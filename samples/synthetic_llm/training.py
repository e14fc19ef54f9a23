"""One step of fully sharded data-parallel training, the same on every rank."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from math import prod

from synthetic_llm import gpu, model
from synthetic_llm.actions import (
    BFLOAT16,
    FLOAT,
    LONG,
    Action,
    Allocate,
    Annotation,
    Backward,
    ChangeClock,
    Collective,
    Free,
    Operator,
    Synchronize,
    WaitFor,
)


class Training:
    def __init__(self, ranks: int) -> None:
        self._ranks = ranks
        self._modules = model.modules()
        self._shard_elements = [-(-module.parameters // ranks) for module in self._modules]
        sizes = (len(module.functions) for module in self._modules)
        *self._first_sequences, self.sequences_per_step = accumulate(sizes, initial=0)
        # A weight, its gradient and Adam's two moments.
        self.resident_bytes = 4 * sum(self._shard_elements) * FLOAT.item_bytes
        # It ends with the host waiting for all GPU work, so no work crosses into the next step.
        self.step: list[Action] = [
            *self._load_batch(),
            Annotation("forward", list(self._forward())),
            Annotation("backward", [Backward(list(self._backward()))]),
            Annotation("clip_grad_norm", list(self._clip())),
            Annotation("Optimizer.step#AdamW.step", list(self._optimize())),
            Annotation("log_loss", list(self._log_loss())),
        ]

    def _load_batch(self) -> Iterator[Action]:
        shape = (1, model.TOKENS)
        fetch = [
            Operator(name, [shape], dtype=LONG) for name in ("aten::stack", "aten::pin_memory")
        ]
        yield Annotation("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", fetch)
        upload = gpu.memcpy("HtoD (Pinned -> Device)", prod(shape) * LONG.item_bytes)
        copy = Operator("aten::copy_", [shape, shape], [upload], LONG)
        yield Operator("aten::to", [shape], [copy], LONG)

    def _forward(self) -> Iterator[Action]:
        yield from self._gather(0)
        for position, module in enumerate(self._modules):
            body = [*self._unshard(position), *self._gather(position + 1)]
            for sequence, function in enumerate(module.functions, self._first_sequences[position]):
                output_bytes = prod(function.output) * BFLOAT16.item_bytes
                work = [Allocate(f"activation {sequence}", output_bytes), *function.forward.body]
                body.append(replace(function.forward, body=work, sequence=sequence, has_flow=True))
            yield Annotation(module.name, [*body, Free(f"weights {position}")])

    def _backward(self) -> Iterator[Action]:
        yield from self._gather(len(self._modules) - 1)
        for position, module in reversed(list(enumerate(self._modules))):
            body = [*self._unshard(position), *self._gather(position - 1)]
            functions = list(enumerate(module.functions, self._first_sequences[position]))
            for sequence, (_, name, work, output, _) in reversed(functions):
                node = Operator(name, [output], work, sequence=sequence, has_flow=True)
                engine = f"autograd::engine::evaluate_function: {name}"
                release = Free(f"activation {sequence}")
                body.append(Operator(engine, body=[node, release], sequence=sequence))
            scatter = gpu.reduce_scatter("gradients", self._shard_elements[position], self._ranks)
            reduce = self._start("c10d::_reduce_scatter_base_", scatter)
            body.append(Annotation(f"FSDP::post_backward_reduce ({module.name})", reduce))
            yield Annotation(f"{module.name} backward", [*body, Free(f"weights {position}")])
        yield from self._wait("gradients")

    def _gather(self, position: int) -> Iterator[Action]:
        if 0 <= position < len(self._modules):
            module, tag = self._modules[position], f"weights {position}"
            gather = gpu.all_gather(tag, self._shard_elements[position], self._ranks)
            buffer = Allocate(tag, gather.out_elements * BFLOAT16.item_bytes)
            body = [Operator("aten::empty", body=[buffer])]
            call = self._start("c10d::_allgather_base_", gather)
            yield Annotation(f"FSDP::all_gather ({module.name})", [*body, *call])

    def _unshard(self, position: int) -> Iterator[Action]:
        yield from self._wait(f"weights {position}")
        yield ChangeClock()
        elements = self._modules[position].parameters
        copy = gpu.memcpy("DtoD (Device -> Device)", elements * BFLOAT16.item_bytes)
        yield Operator("aten::copy_", [(elements,), (elements,)], [copy])

    def _clip(self) -> Iterator[Action]:
        yield self._on_shards("aten::_foreach_norm", "LpNormFunctor<float>", passes=1)
        yield from self._average("norm")
        yield self._on_shards("aten::_foreach_mul_", "BinaryOpScalarTensorFunctor<float>", passes=2)

    def _optimize(self) -> Iterator[Action]:
        yield self._on_shards("aten::_fused_adamw_", "FusedAdamMathFunctor<float, 4>", passes=7)

    def _log_loss(self) -> Iterator[Action]:
        yield from self._average("loss")
        body: list[Action] = [
            gpu.memcpy("DtoH (Device -> Pinned)", FLOAT.item_bytes),
            Synchronize(),
        ]
        read = Operator("aten::_local_scalar_dense", [()], body, FLOAT)
        yield Operator("aten::item", [()], [read], FLOAT)

    def _on_shards(self, name: str, functor: str, passes: int) -> Operator:
        function = f"multi_tensor_apply_kernel<at::native::{functor} >"
        kernels = [gpu.memory_bound(function, each, passes, FLOAT) for each in self._shard_elements]
        return Operator(name, body=kernels)

    def _average(self, tag: str) -> list[Action]:
        return self._start("c10d::allreduce_", gpu.all_reduce(tag, 1, self._ranks)) + self._wait(
            tag
        )

    def _start(self, name: str, collective: Collective) -> list[Action]:
        call = Operator(name, [(collective.in_elements,)], [collective], collective.dtype)
        return [call] if self._ranks > 1 else []

    def _wait(self, tag: str) -> list[Action]:
        return [WaitFor(tag)] if self._ranks > 1 else []
