"""Serve SmolLM3-3B on this machine, as local:smollm3: python examples/xq/serve.py

Needs Ollama on the PATH, and the extra qpwm[serve]. The first run downloads the publisher's
weights (6.2 GB), which Ollama keeps at 4 bits. It needs 22 GB of disk meanwhile. Ctrl-C stops it.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from convert import write_gguf
from huggingface_hub import snapshot_download
from platformdirs import user_cache_path

MODEL, NAME = "HuggingFaceTB/SmolLM3-3B", "smollm3"
CACHE = user_cache_path("qpwm", ensure_exists=True)
SETTINGS = {
    "OLLAMA_HOST": "127.0.0.1:8080",  # where local: looks
    "OLLAMA_MODELS": str(CACHE / "ollama"),
    "OLLAMA_CONTEXT_LENGTH": "16384",
    "OLLAMA_NO_CLOUD": "1",
}


def ollama(*arguments: str) -> bool:
    """Run an ollama command quietly, and say whether it succeeded."""
    return subprocess.run(["ollama", *arguments], capture_output=True, check=False).returncode == 0


def create() -> None:
    """Download the weights, and have Ollama quantise and keep them."""
    with TemporaryDirectory(dir=CACHE) as folder:
        files = ["config.json", "*token*.json", "*.safetensors"]
        snapshot_download(MODEL, allow_patterns=files, local_dir=folder)
        write_gguf(Path(folder))
        shutil.copy(Path(__file__).with_name("Modelfile"), folder)
        subprocess.run(["ollama", "create", NAME, "--quantize", "q4_K_M"], cwd=folder, check=True)


def main() -> None:
    """Start Ollama, create the model if it is missing, and serve until interrupted."""
    if not shutil.which("ollama"):
        sys.exit("ollama is not on the PATH. Try: conda install -c conda-forge ollama")
    os.environ.update(SETTINGS)
    if ollama("list"):
        sys.exit(f"Ollama is already serving at {SETTINGS['OLLAMA_HOST']}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Ollama stops too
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
