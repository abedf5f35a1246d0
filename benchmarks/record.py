"""What the benchmarks share: measuring in a new process, and saving figures with the machine."""

import json
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


def in_new_process(script: str, *arguments: object, **options: Any) -> Any:
    """The JSON that the script prints last. Each gets the machine, and its peak memory, to itself."""
    command = [sys.executable, str(HERE / script), *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    failure = {"not_run": f"it exited with status {done.returncode}"}
    figures = failure if done.returncode else json.loads(done.stdout.splitlines()[-1])
    print(*arguments, figures, file=sys.stderr, flush=True)
    return figures


def machine() -> dict[str, Any]:
    """Starts JAX, so call it after the last measurement."""
    import jax

    import jaxdsa

    jaxdsa.setup()
    kinds = [device.device_kind for device in jax.local_devices()]
    return {"devices": kinds, "python": platform.python_version(), "jax": version("jax")}


def save(name: str, figures: dict[str, Any]) -> Path:
    where = machine()
    path = HERE / "results" / f"{name}-{where['devices'][0].lower().replace(' ', '-')}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"machine": where, **figures}, indent=1) + "\n")
    print(path)
    return path
