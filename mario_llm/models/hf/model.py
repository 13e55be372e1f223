"""A transformers model that runs inside this process."""

from dataclasses import replace
from typing import Any

import torch

from mario_llm.base.errors import MarioError
from mario_llm.base.events import Listener, Notice, ignore
from mario_llm.models.constrained import Draft, SchemaWriter, Written
from mario_llm.models.hf import loading
from mario_llm.models.hf.files import download_weights
from mario_llm.models.hf.hardware import DTYPE_VARIABLE, choose_hardware, empty_cache
from mario_llm.models.hf.names import is_tiny, public_name
from mario_llm.models.in_process import InProcessModel
from mario_llm.models.types import ModelOptions, ProviderError, Request

# A tiny model keeps the embedded models' lower cap, since it rambles on to any cap.
_DEFAULT_MAX_TOKENS = 2048


class TransformersModel(InProcessModel[tuple[Any, SchemaWriter]]):
    def __init__(
        self, name: str, options: ModelOptions, on_event: Listener = ignore, needs_vision: bool = False
    ) -> None:
        self._hardware = choose_hardware()
        self._blueprint = loading.read_blueprint(name, needs_vision)
        self._on_event = on_event
        if options.max_tokens is None and not is_tiny(name):
            options = replace(options, max_tokens=_DEFAULT_MAX_TOKENS)
        super().__init__(f"hf/{public_name(name)}", public_name(name), self._blueprint.vision, options)

    def _load(self) -> tuple[Any, SchemaWriter]:
        blueprint, hardware = self._blueprint, self._hardware
        loading.require_memory(blueprint, hardware)
        writer = loading.make_writer(blueprint)
        download_weights(blueprint.name, self._on_event)
        self._on_event(Notice(f"Loading {self._spec} on the {hardware.name}, in {hardware.dtype}."))
        return loading.load_network(blueprint, hardware), writer

    def _write(self, request: Request, loaded: tuple[Any, SchemaWriter]) -> tuple[int, Written]:
        network, writer = loaded
        try:
            with loading.quiet():
                inputs = self._blueprint.chat.inputs(request.messages)
                input_tokens = inputs["input_ids"].shape[-1]
                sampling = self._sampling(request, input_tokens, self._blueprint.context)
                draft = writer.start(request.schema, sampling)
                if not draft.is_over:
                    self._generate(network, inputs, draft, sampling.max_tokens)
        except MarioError:
            raise
        except Exception as error:
            raise ProviderError(loading.explain(self._reported_id, error), "setup") from error
        return input_tokens, writer.finish(draft)

    def _generate(self, network: Any, inputs: Any, draft: Draft, max_tokens: int) -> None:
        """`generate` knows each family's cache and positions, so it runs the loop and the draft steers it."""
        fed = 0

        def steer(_: Any, scores: Any) -> Any:
            nonlocal fed
            if fed == len(draft.tokens):
                if scores.isnan().any() or scores.isposinf().any():
                    raise ProviderError(
                        f"{self._spec} overflows in {self._hardware.dtype}. "
                        f"Set {DTYPE_VARIABLE} to float32 or bfloat16, or use another model.",
                        "setup",
                    )
                # A tokenizer may know tokens that its model can't write.
                unknown = max(self._blueprint.chat.vocabulary - scores.shape[-1], 0)
                logits = torch.nn.functional.pad(scores[0], (0, unknown), value=-torch.inf)
                draft.choose(logits.float().cpu().numpy())
            only_choice = torch.full_like(scores, -torch.inf)
            only_choice[0, draft.tokens[fed]] = 0
            fed += 1
            return only_choice

        def is_over(tokens: Any, *_: Any, **__: Any) -> Any:
            return torch.tensor([draft.is_over], device=tokens.device)

        for name, value in inputs.items():
            if torch.is_tensor(value):
                inputs[name] = value.to(network.device, network.dtype if value.is_floating_point() else None)
        network.generate(
            **inputs, max_new_tokens=max_tokens, logits_processor=[steer], stopping_criteria=[is_over]
        )

    def _free(self, loaded: tuple[Any, SchemaWriter]) -> None:
        # A notebook keeps the last traceback, and with it the network. Two would not fit on its GPU.
        for parameter in loaded[0].parameters():
            parameter.data = parameter.data.new_empty(0)
        empty_cache(self._hardware)
