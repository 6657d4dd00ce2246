"""Serve SmolLM2-1.7B-Instruct on this machine, as local:smollm2: python examples/xq/serve.py

Needs Ollama on the PATH, and the extra qpwm[serve]. The first run downloads the publisher's
weights (3.4 GB), which Ollama keeps at 4 bits. Ctrl-C stops it.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download
from platformdirs import user_cache_path

MODEL, NAME = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "smollm2"
CACHE = user_cache_path("qpwm", ensure_exists=True)
SETTINGS = {
    "OLLAMA_HOST": "127.0.0.1:8080",  # where local: looks
    "OLLAMA_MODELS": str(CACHE / "ollama"),
    "OLLAMA_CONTEXT_LENGTH": "8192",  # all that the model has
    "OLLAMA_NUM_PARALLEL": "2",  # the judge and the forecaster each keep the memo cached
    "OLLAMA_MULTIUSER_CACHE": "1",
    "OLLAMA_NEW_ENGINE": "1",  # the older one crashes with that cache
    "OLLAMA_NO_CLOUD": "1",
}
# ChatML, which is all that Ollama finds for this model, with a place for tools.
MODELFILE = """FROM .
PARAMETER stop <|im_start|>
PARAMETER stop <|im_end|>
TEMPLATE \"""{{- range $i, $_ := .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if and (eq $i 0) $.Tools }}

Your tools: {{ $.Tools }}
Call one as <tool_call>{"name": "NAME", "arguments": {...}}</tool_call>{{ end }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>{"name": "{{ .Function.Name }}", \
"arguments": {{ .Function.Arguments }}}</tool_call>{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
\"""
"""


def ollama(*arguments: str) -> bool:
    """Run an ollama command quietly, and say whether it succeeded."""
    return subprocess.run(["ollama", *arguments], capture_output=True, check=False).returncode == 0


def create() -> None:
    """Download the weights, and have Ollama quantise and keep them."""
    with TemporaryDirectory(dir=CACHE) as folder:
        files = ["config.json", "*token*.json", "model.safetensors"]
        snapshot_download(MODEL, allow_patterns=files, local_dir=folder)
        Path(folder, "Modelfile").write_text(MODELFILE)
        subprocess.run(["ollama", "create", NAME, "--quantize", "q4_K_M"], cwd=folder, check=True)


def main() -> None:
    """Start Ollama, create the model if it is missing, and serve until interrupted."""
    if not shutil.which("ollama"):
        sys.exit("ollama is not on the PATH. Try: conda install -c conda-forge ollama")
    os.environ.update(SETTINGS)
    if ollama("list"):
        sys.exit(f"Ollama is already serving at {SETTINGS['OLLAMA_HOST']}.")
    with subprocess.Popen(["ollama", "serve"]) as server, suppress(KeyboardInterrupt):
        try:
            while server.poll() is None and not ollama("list"):
                time.sleep(0.5)
            if server.poll() is None:
                if not ollama("show", NAME):
                    create()
                print(f"Serving local:{NAME}.", flush=True)
            sys.exit(server.wait())
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
