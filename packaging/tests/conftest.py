import json
import os
import subprocess
from pathlib import Path

CLONE = Path(__file__).resolve().parents[2]
REMIT = os.environ["REMIT"]


def run(*command, check=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def configure(home, model):
    """Makes a scripted model the default of the Remit whose REMIT_HOME is `home`."""
    priced = {"model": {"price": {"input": 1, "output": 1}}}
    provider = {"adapter": "openai-chat", "base-url": model.base_url, "models": priced}
    home.mkdir()
    (home / "config.yaml").write_text(json.dumps({"model": "test/model", "providers": {"test": provider}}))
