"""SGLang's routes and their traps, around the simulator's engine."""

import contextlib
import dataclasses
import json
import os
import re
from collections import Counter

from paircard_servers.simulated.http_server import Response
from paircard_servers.simulated.model import VOCABULARY, Behaviour, SimulatedEngine, prompt_token_ids
from sglang import captured

_CHUNKS = [json.loads(line[6:]) for line in captured("draft.chat.sse").splitlines() if line[6:7] == "{"]
_OPENING, _TEXT, *_, _FINISH, _EXTENSION, _USAGE = _CHUNKS
_METRIC = re.compile(r"^sglang:(\w+)(\{.*\}) \S+$", re.MULTILINE)
_METRICS = {name: labels for name, labels, *_ in _METRIC.findall(captured("draft.metrics.txt"))}


def _json(value, status=200):
    return Response(status, "application/json", json.dumps(value).encode())


def _text(ids):
    return "".join(VOCABULARY[token] for token in ids)


def _event(chunk):
    return f"data: {json.dumps(chunk)}\n\n".encode()


class StandIn:
    def __init__(self, args):
        args.resolve_once()
        self.args = args
        draft_tokens = (args.speculative_num_draft_tokens or 1) - 1
        self.behaviour = Behaviour(
            args.served_model_name, 1, 2, draft_tokens=draft_tokens, draft_cost=0.05, acceptance=1
        )
        self.engine = SimulatedEngine(self.behaviour)
        self.counts = Counter(max_total_num_tokens=args.max_total_tokens or 49152, num_queue_reqs=0)
        self.running = 0
        self.asleep = False
        # The answers that its n-gram drafter has seen since it was last flushed.
        self.answers_seen = 0

    async def respond(self, route, body):
        if route == "/v1/chat/completions":
            return await self._chat(json.loads(body))
        if route == "/generate":
            return _json({"meta_info": self._scores(json.loads(body))})
        if route in ("/flush_cache", "/release_memory_occupation", "/resume_memory_occupation"):
            print(f'INFO: "POST {route}"')
            return self._control(route)
        if route == "/metrics" and self.args.enable_metrics:
            lines = [f"sglang:{name}{_METRICS[name]} {count:.1f}\n" for name, count in self.counts.items()]
            return Response(200, "text/plain", "".join(lines).encode())
        card = {"id": self.args.served_model_name, "owned_by": "sglang", "max_model_len": 4096}
        replies = {
            "/health": {},
            "/ready": {},
            "/model_info": {},
            "/behaviour": dataclasses.asdict(self.behaviour),
            "/server_info": vars(self.args) | {"internal_states": [{}]},
            "/v1/models": {"data": [card]},
            "/v1/loads": {"loads": [{"num_running_reqs": self.running}]},
        }
        return _json(replies[route]) if route in replies else _json({"detail": "Not Found"}, 404)

    def _control(self, route):
        if route == "/flush_cache":
            if self.args.admin_api_key:
                return _json({"error": "Unauthorized"}, 401)
            self.answers_seen = 0
        elif self.args.enable_memory_saver and self.args.enable_weights_cpu_backup:
            self.asleep = route == "/release_memory_occupation"
        else:
            return _json({"error": "The weights are lost."}, 400)
        return _json(None)

    def _scores(self, request):
        ids = request["input_ids"]
        positions = list(zip(ids, self.engine.logprobs(ids), strict=True))[request["logprob_start_len"] :]
        tokens = [[listed[token], token, "word"] for token, listed in positions]
        best = [[[0.0, max(listed, key=listed.get), "best"]] for _, listed in positions]
        return {
            "input_token_logprobs": [[None, *tokens[0][1:]], *tokens[1:]],
            "input_top_logprobs": [None, *best[1:]],
        }

    async def _chat(self, request):
        if self.asleep:
            os._exit(1)
        if request.get("stream") and request.get("return_token_ids"):
            return _json(
                {"object": "error", "message": "return_token_ids is not supported with streaming"}, 400
            )
        if self.args.speculative_algorithm == "NGRAM":
            acceptance = min(1, 0.3 + 0.02 * self.answers_seen)
            self.engine.behaviour = dataclasses.replace(self.behaviour, acceptance=acceptance)
            self.answers_seen += 1
        prompt = "\n".join(message["content"] for message in request["messages"])
        answer = self.engine.answer(prompt, request["max_tokens"])
        whole = _text(answer)
        end = min((whole.index(stop) for stop in request.get("stop") or [] if stop in whole), default=None)
        choice = _FINISH["choices"][0] | {"finish_reason": "length" if end is None else "stop"}
        if request.get("stream"):
            return Response(200, "text/event-stream", self._stream(request, prompt, whole[:end], choice))
        choice["message"] = {"role": "assistant", "content": whole[:end]}
        usage = self._usage(prompt, answer)
        return _json(_USAGE | {"object": "chat.completion", "choices": [choice], "usage": usage})

    def _usage(self, prompt, ids):
        prompt_tokens = len(prompt.split())
        return _USAGE["usage"] | {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": len(ids),
            "total_tokens": prompt_tokens + len(ids),
            "prompt_tokens_details": {"cached_tokens": 0} if self.args.enable_cache_report else None,
        }

    async def _stream(self, request, prompt, text, last_choice):
        options = request.get("stream_options") or {}
        ids = []
        histogram = Counter()
        self.running += 1
        try:
            yield _event(_OPENING)
            async with contextlib.aclosing(self.engine.generate(prompt, request["max_tokens"])) as steps:
                async for step in steps:
                    if ids and self.behaviour.draft_tokens:
                        histogram[len(step) - 1] += 1
                    start = len(_text(ids))
                    ids += step
                    delta = {"reasoning_content": None, "content": text[start : len(_text(ids))]}
                    usage = self._usage(prompt, ids) if options.get("continuous_usage_stats") else None
                    yield _event(
                        _TEXT | {"choices": [_TEXT["choices"][0] | {"delta": delta}], "usage": usage}
                    )
        finally:
            self.running -= 1
            self.counts.update(
                generation_tokens_total=len(ids),
                prompt_tokens_total=len(prompt.split()),
                spec_verify_calls_total=histogram.total(),
            )
        yield _event(_FINISH | {"choices": [last_choice]})
        if extension := self._extension(request, prompt, ids, histogram):
            yield _event(_EXTENSION | {"sglext": extension})
        if options.get("include_usage"):
            yield _event(_USAGE | {"usage": self._usage(prompt, ids)})
        yield b"data: [DONE]\n\n"

    def _extension(self, request, prompt, ids, histogram):
        extension = {}
        if histogram and request.get("return_spec_tokens_details"):
            extension["spec_tokens_details"] = _EXTENSION["sglext"]["spec_tokens_details"] | {
                "spec_verify_ct": histogram.total(),
                "spec_num_proposed_drafts": histogram.total() * self.behaviour.draft_tokens,
                "spec_num_correct_drafts": sum(histogram.elements()),
                "spec_correct_drafts_histogram": [histogram[count] for count in range(max(histogram) + 1)],
            }
        if request.get("return_input_ids_in_sglext"):
            extension["input_ids"] = prompt_token_ids(prompt)
        if request.get("return_output_ids_in_sglext"):
            extension["output_ids"] = [ids]
        return extension
