"""A chat-completions server on loopback: as strict as OpenAI, and it says what a test tells it to.

with OpenAIServer(Reply(calls=[call("weather", city="sf")]), "It is sunny.") as server:
    project.set_env(OPENAI_BASE_URL=server.url, OPENAI_API_KEY=KEY)
"""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jsonschema import Draft202012Validator, SchemaError

from tests.support.scripted import call

__all__ = ["KEY", "Failure", "OpenAIServer", "Reply", "call"]

KEY = "sk-stand-in-key-0123456789"
USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


@dataclass
class Reply:
    """A call's `args` may be text, which is sent as it is. One with an `index` streams whole, as Ollama's do."""

    text: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = None  # by default "stop" or "tool_calls"
    hold: threading.Event | None = None  # the reply waits for this ...
    hold_after: int = 0  # ... once so many pieces have streamed: text goes word by word
    breaks: str | None = None  # after the last piece: "drop" the connection, "end" it cleanly, or send an "error"


@dataclass
class Failure:
    status: int
    message: str = "Something went wrong."
    code: str | None = None
    param: str | None = None


class OpenAIServer:
    """Replies come from `script` in order, then from `otherwise`.

    Each is text, a Reply, a Failure, or a function of the request's body that gives one of those. `requests` holds
    the bodies that were accepted, and `refused` why others were not. With `key=None` any key will do.
    """

    def __init__(self, *script, key=KEY, models=("gpt-4o-mini", "gpt-4o", "o4-mini")):
        self.script = list(script)
        self.otherwise = lambda body: f"Answer: {body['messages'][-1]['content']}"
        self.key = key
        self.models = list(models)
        self.requests = []
        self.refused = []
        self.closing = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.openai = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, body):
        if body.get("model") not in self.models:
            return Failure(404, f"The model `{body.get('model')}` does not exist.", "model_not_found")
        if fault := next(_faults(body), None):
            self.refused.append(fault)
            return Failure(400, fault)
        self.requests.append(body)
        reply = self.script.pop(0) if self.script else self.otherwise
        reply = reply(body) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply


def _faults(body):
    tools = [tool["function"] for tool in body.get("tools", [])]
    if "tools" in body and not 1 <= len(tools) <= 128:
        yield f"Invalid 'tools': expected 1 to 128, got {len(tools)}."
    if len({tool["name"] for tool in tools}) < len(tools):
        yield "Invalid 'tools': two have the same name."
    for tool in tools:
        if not NAME.fullmatch(tool["name"]):
            yield f"Invalid tool name {tool['name']!r}."
        yield from (f"Invalid schema for {tool['name']}: {fault}" for fault in _schema_faults(tool.get("parameters")))
    if "stream_options" in body and not body.get("stream"):
        yield "'stream_options' is only allowed when 'stream' is true."
    if re.match(r"o\d", body["model"]) and body.get("temperature", 1) != 1:
        yield "Unsupported value: 'temperature' does not support that with this model."
    yield from _conversation_faults(body.get("messages"))


def _schema_faults(schema):
    if schema is None:
        return
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        yield error.message
    if schema.get("type") != "object" or "properties" not in schema:
        yield "it must be an object with properties."
    if schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        yield "it may not have oneOf, anyOf, allOf, enum or not at the top level."
    if any(part.get("type") == "array" and "items" not in part for part in _objects_in(schema)):
        yield "array schema missing items."


def _objects_in(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from _objects_in(item)


def _conversation_faults(messages):
    if not messages:
        yield "Invalid 'messages': empty array."
    waiting = []
    for message in messages or []:
        made = message.get("tool_calls", [])
        if message.get("content") is None and not made:
            yield "Invalid value for 'content': expected a string, got null."
        if "tool_calls" in message and not made:
            yield "Invalid 'tool_calls': empty array."
        if message["role"] == "tool":
            if message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                yield "A message with role 'tool' must answer a preceding message with 'tool_calls'."
            continue
        if waiting:
            break
        waiting = [one["id"] for one in made]
        if len(set(waiting)) < len(waiting) or any(len(call_id) > 40 for call_id in waiting):
            yield f"Invalid tool call ids: {waiting}."
        yield from (f"Invalid name in {one}." for one in made if not NAME.fullmatch(one["function"]["name"]))
    if waiting:
        yield f"The following tool_call_ids did not have response messages: {', '.join(waiting)}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client may have stopped listening
            self.handle_one_request()

    def do_GET(self):
        if self._admitted("/v1/models"):
            self._send(200, {"object": "list", "data": [{"id": name} for name in self.server.openai.models]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self._admitted("/v1/chat/completions"):
            return
        reply = self.server.openai.answer(body)
        if isinstance(reply, Failure):
            self._fail(reply)
        elif body.get("stream"):
            self._stream(body, reply)
        else:
            self._hold(reply)
            message = {"role": "assistant", "content": reply.text or None, "tool_calls": _calls(reply) or None}
            choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
            self._send(200, {"id": _id(), "model": body["model"], "choices": [choice], "usage": USAGE})

    def _admitted(self, path):
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.path != path:
            self._fail(Failure(404, f"Invalid URL ({self.command} {self.path})"))
        elif self.server.openai.key not in (None, key):
            self._fail(Failure(401, f"Incorrect API key provided: {key}.", "invalid_api_key"))
        else:
            return True
        return False

    def _stream(self, body, reply):
        self._begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        chunk = {"id": _id(), "object": "chat.completion.chunk", "model": body["model"]}
        for sent, delta in enumerate([{"role": "assistant", "content": ""}, *_pieces(reply)]):
            self._event({**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
            if sent == reply.hold_after:
                self._hold(reply)
        if reply.breaks == "error":
            self._event({"error": {"message": "The server had an error.", "type": "server_error"}})
        elif reply.breaks is None:
            self._event({**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": _finish(reply)}]})
            if body.get("stream_options", {}).get("include_usage"):
                self._event({**chunk, "choices": [], "usage": USAGE})
            self._event("[DONE]")
        if reply.breaks != "drop":
            self.wfile.write(b"0\r\n\r\n")

    def _event(self, data):
        event = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def _hold(self, reply):
        while reply.hold and not reply.hold.wait(0.02) and not self.server.openai.closing.is_set():
            pass

    def _fail(self, failure):
        error = {"message": failure.message, "type": "error", "code": failure.code, "param": failure.param}
        self._send(failure.status, {"error": error})

    def _send(self, status, payload):
        content = json.dumps(payload).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": str(len(content))})
        self.wfile.write(content)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def _id():
    return call("")["id"].replace("call_", "chatcmpl-")


def _finish(reply):
    return reply.finish or ("tool_calls" if reply.calls else "stop")


def _calls(reply):
    return [
        {"id": made["id"], "type": "function", "function": {"name": made["name"], "arguments": _text(made["args"])}}
        for made in reply.calls
    ]


def _text(args):
    return args if isinstance(args, str) else json.dumps(args)


def _pieces(reply):
    yield from ({"content": word} for word in re.findall(r"\s*\S+|\s+", reply.text))
    for index, made in enumerate(_calls(reply)):
        if "index" in reply.calls[index]:
            yield {"tool_calls": [{**made, "index": reply.calls[index]["index"]}]}
            continue
        name, arguments = made["function"].values()
        yield {"tool_calls": [{**made, "index": index, "function": {"name": name, "arguments": ""}}]}
        for start in range(0, len(arguments), 12):
            yield {"tool_calls": [{"index": index, "function": {"arguments": arguments[start : start + 12]}}]}
