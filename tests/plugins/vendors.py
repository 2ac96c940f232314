"""Checks what the bundled adapters send against the vendors' own SDKs. Usage: vendors.py REMIT RECORDINGS"""

import copy
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import botocore.session
from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import validate_parameters
from google.genai import types as gemini
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

Body = dict[str, Any]
Validate = Callable[[Body], None]

LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
CLAUDES = ("claude-3-5-haiku", "claude-sonnet-4-5", "claude-opus-4-6", "claude-opus-4-7", "claude-sonnet-5-6")


def by_schema(params: Any) -> Validate:
    """The SDK's type as JSON Schema, closed so that a misspelt field fails."""
    schema = TypeAdapter(params).json_schema()
    for part in (schema, *schema["$defs"].values()):
        if "properties" in part:
            part["additionalProperties"] = False
    validator = Draft202012Validator(schema)

    def validate(body: Body) -> None:
        if error := best_match(validator.iter_errors(body)):
            raise ValueError(f"{error.json_path}: {error.message[:300]}")

    return validate


validate_chat = by_schema(CompletionCreateParamsStreaming)


def chat(body: Body) -> None:
    # Reasoning goes back only to the compatible server that sent it, in that server's own fields.
    for message in body["messages"]:
        for field in ("reasoning", "reasoning_content", "reasoning_details"):
            message.pop(field, None)
    validate_chat(body)


def generate_content(body: Body) -> None:
    fields: dict[str, Any] = {
        "contents": list[gemini.Content],
        "systemInstruction": gemini.Content,
        "tools": list[gemini.Tool],
        "toolConfig": gemini.ToolConfig,
        "generationConfig": gemini.GenerationConfig,
    }
    for name, value in body.items():
        TypeAdapter(fields[name]).validate_json(json.dumps(value))


CONVERSE = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("ConverseStream")


def converse(body: Body) -> None:
    validate_parameters({**body, "modelId": "model"}, CONVERSE.input_shape)


APIS: dict[str, tuple[Validate, tuple[str, ...], tuple[str, ...]]] = {
    "openai-chat": (chat, ("gpt-5",), ("{}", '{"dialect": "openai"}')),
    "openai-responses": (by_schema(ResponseCreateParamsStreaming), ("gpt-4.1", "gpt-5"), ("{}",)),
    "anthropic": (by_schema(MessageCreateParamsStreaming), CLAUDES, ("{}", '{"cache": "1h"}')),
    "gemini": (generate_content, ("gemini-2.5-flash", "gemini-3-pro", "gemini-4-flash"), ("{}",)),
    "bedrock": (converse, (*CLAUDES, "amazon.nova-2-lite-v1:0", "openai.gpt-oss-120b-1:0"), ("{}",)),
}


def rejects(validate: Validate, body: Body) -> str | None:
    try:
        validate(copy.deepcopy(body))
    except Exception as error:  # noqa: BLE001 - each SDK has errors of its own
        return str(error)
    return None


def check_requests(remit: list[str], recordings: Path) -> list[str]:
    faults: list[str] = []
    for adapter, (validate, models, options) in APIS.items():
        replies = [str(path) for path in sorted((recordings / adapter).iterdir()) if path.suffix != ".json"]
        runs = [["--model", models[-1], "--options", option, *replies] for option in options]
        runs += [["--model", model, "--thinking", level] for model in models for level in LEVELS]
        command = [*remit, "provider", "encode", adapter]
        outputs = (subprocess.run(command + run, check=True, stdout=subprocess.PIPE).stdout for run in runs)
        requests = [json.loads(line) for line in {line for output in outputs for line in output.splitlines()}]
        for request in requests:
            if fault := rejects(validate, request["body"]):
                faults.append(f"{adapter}, {request['sample']}: {fault}")
        if not rejects(validate, json.loads(json.dumps(requests[0]["body"]).replace('"role"', '"rule"'))):
            faults.append(f"{adapter}: the validator accepts a misspelt field")
        print(f"{adapter}: {len(requests)} distinct requests")
    return faults


def check_signature(remit: list[str], home: Path) -> list[str]:
    """botocore signs the request that arrived, and must come to the same signature."""
    signatures: list[tuple[str, str]] = []
    credentials = Credentials("AKIDTEST", "made/up+secret", "made-up-token")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            fields = dict(field.split("=") for field in self.headers["authorization"].split(" ", 1)[1].split(", "))
            signed = {name: self.headers[name] for name in fields["SignedHeaders"].split(";")}
            body = self.rfile.read(int(self.headers["content-length"]))
            request = AWSRequest("POST", f"http://{self.headers['host']}{self.path}", signed, body)
            request.context["timestamp"] = self.headers["x-amz-date"]
            signer = SigV4Auth(credentials, "bedrock", "eu-west-1")
            expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
            signatures.append((fields["Signature"], expected))
            self.send_response_only(400)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        entry = {"base-url": f"http://127.0.0.1:{server.server_port}", "aws-region": "eu-west-1"}
        (home / "config.yaml").write_text(json.dumps({"providers": {"bedrock": entry}}))
        (home.parent / "work").mkdir()
        names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        values = (credentials.access_key, credentials.secret_key, credentials.token)
        signing = [*remit[:-1], *(f"{name}={value}" for name, value in zip(names, values, strict=True)), remit[-1]]
        for model in ("amazon.nova-2-lite-v1:0", "arn:aws:bedrock:eu-west-1:1:inference-profile/a.b"):
            arguments = ["-C", str(home.parent / "work"), "run", "--model", f"bedrock/{model}", "é"]
            subprocess.run(signing + arguments, check=False, capture_output=True, stdin=subprocess.DEVNULL)
        server.shutdown()
    print(f"bedrock: {len(signatures)} signatures")
    return [] if len(signatures) == 2 and all(ours == theirs for ours, theirs in signatures) else [str(signatures)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder) / "remit"
        remit = ["env", "-i", f"REMIT_HOME={home}", sys.argv[1]]
        faults = check_requests(remit, Path(sys.argv[2])) + check_signature(remit, home)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
