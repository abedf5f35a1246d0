"""`jaxdsa export`: one trained policy as an ONNX file, with a description of its inputs."""

import importlib.util
import itertools
import json
import operator
import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import jax

import jaxdsa
from jaxdsa.analysis.text import file_stem
from jaxdsa.compute.job import Job
from jaxdsa.envs import Env, blank_time_step
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.api import PathLike, set_up
from jaxdsa.experiments.config.user_code import modules_of
from jaxdsa.experiments.console import plain_console
from jaxdsa.experiments.policies.load import as_trained, load_policies, read_trained
from jaxdsa.experiments.policies.select import Choice, choose_run
from jaxdsa.experiments.policies.shipped import is_shipped, trained_folder
from jaxdsa.experiments.setting import Setting
from jaxdsa.methods.learner import Learner
from jaxdsa.settings import values
from jaxdsa.store import write_atomic
from jaxdsa.text import printable
from jaxdsa.training.numerics import standard_numerics

if TYPE_CHECKING:  # onnx is an extra, and is imported only once it is known to be there
    from jaxdsa.experiments.policies.onnx import OnnxPolicy

PRODUCER = "jaxdsa"
_BLOCKS_SHOWN = 20


def export(
    directory: PathLike,
    *arguments: str,
    out: PathLike | None = None,
    allow_import: Collection[str] = (),
    quiet: bool = False,
) -> Path:
    """Write the policy of the run that the key=value arguments choose, and return the ONNX file's path."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "jax2onnx"))):
        raise ConfigError('Exporting needs ONNX. In the jaxdsa folder, run: pip install ".[onnx]"')
    from jaxdsa.experiments.policies.onnx import onnx_policy, require_exportable

    directory = trained_folder(Path(directory))
    meta, trained = read_trained(directory)
    choice = choose_run(meta, trained, arguments)
    record, label, row = choice.record, choice.record.cells.method_label, trained.loc[[choice.run]]
    path = _destination(directory, out, choice)

    set_up()
    with standard_numerics(), modules_of(directory, meta, allow_import) as modules:
        job = as_trained(Setting.from_record(choice.setting, record, modules).job, row.iloc[0].to_dict())
        require_exportable(job.method, label)
        policies = load_policies(directory, row, job, label)
        params = jax.tree.map(operator.itemgetter(0), policies.params)
        policy = onnx_policy(job.env, cast(Learner, job.method), params, label)
        description = _describe(choice, job, policy)
    _write(path, policy, description)
    for line in _summary(path, description, choice.note):
        plain_console(quiet).print(printable(line), soft_wrap=True)
    return path


def _destination(directory: Path, out: PathLike | None, choice: Choice) -> Path:
    """The model's path. Neither it nor its description may replace anything but an earlier export."""
    default = Path(f"{directory.name}.onnx") if is_shipped(directory) else directory / "exports"
    path = default if out is None else Path(out).expanduser()
    if path.is_dir() or not path.suffix:
        stems = (file_stem(text, set()) for text in (choice.record.cells.method_label, choice.run))
        path /= f"{'-'.join(stems)}.onnx"
    if path.suffix.lower() != ".onnx":
        raise ConfigError(f"--out must be a folder or a file that ends in .onnx, which {path} is not.")
    for file in (path, path.with_suffix(".json")):
        if os.path.lexists(file) and _producer(file) != PRODUCER:
            raise ConfigError(f"{file} exists, and is not from `jaxdsa export`. Choose another --out.")
    return path


def _producer(file: Path) -> Any:
    import onnx

    if not file.is_file():
        return None
    try:
        if file.suffix == ".json":
            return json.loads(file.read_bytes())["producer"]
        return onnx.load_from_string(file.read_bytes()).producer_name
    except Exception:  # a stranger's file can fail in many ways, all of which mean that it is not ours
        return None


def _describe(choice: Choice, job: Job, policy: "OnnxPolicy") -> dict[str, Any]:
    record = choice.record
    ports = {
        side: [
            {"name": port.name, "type": port.type, "shape": ["rows", *port.widths], "meaning": port.meaning}
            for port in getattr(policy, side)
        ]
        for side in ("inputs", "outputs")
    }
    return {
        "producer": PRODUCER,
        "version": jaxdsa.__version__,
        "run": choice.run,
        "seed": choice.seed,
        **record.cells.model_dump(include={"env", "method", "env_label", "method_label"}),
        "n_agents": job.env.n_agents,
        "n_actions": job.env.n_actions,
        "episode_length": job.env.episode_length,
        **ports,
        "observation": _layout(job.env) if policy.inputs[0].name == "obs" else [],
        "env_settings": record.env,
        "method_settings": values(job.method),
    }


def _layout(env: Env) -> list[dict[str, Any]]:
    blocks = env.describe_observation()
    starts = [0, *itertools.accumulate(int(width) for width, _ in blocks)]
    if starts[-1] != blank_time_step(env).obs.shape[-1]:
        return []  # inherited by a task that observes something else
    return [
        {"start": start, "width": int(width), "meaning": meaning}
        for start, (width, meaning) in zip(starts, blocks, strict=False)
        if width
    ]


def _write(path: Path, policy: "OnnxPolicy", description: dict[str, Any]) -> None:
    model, text = policy.model, json.dumps(description, indent=1)
    model.producer_name, model.producer_version = PRODUCER, jaxdsa.__version__
    model.metadata_props.add(key="jaxdsa", value=text)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"Cannot write to {path.parent}: {error.strerror}. Choose another --out.") from None
    write_atomic(path, model.SerializeToString())
    write_atomic(path.with_suffix(".json"), f"{text}\n".encode())


def _summary(path: Path, description: dict[str, Any], note: str) -> list[str]:
    lines = ["{method_label} on {env_label}, seed {seed} (run {run})".format(**description)]
    lines += [note] if note else []
    ports = [*description["inputs"], *description["outputs"]]
    shapes = {port["name"]: f"[{', '.join(map(str, port['shape']))}]" for port in ports}
    names_width, shapes_width = max(map(len, shapes)), max(map(len, shapes.values()))
    for side, heading in (
        ("inputs", "Inputs, with a row for each agent that acts:"),
        ("outputs", "Outputs:"),
    ):
        lines += ["", heading]
        for port in description[side]:
            name, shape = port["name"].ljust(names_width), shapes[port["name"]].ljust(shapes_width)
            lines.append(f"  {name} {port['type']:<8}{shape} {port['meaning']}")
    blocks = description["observation"]
    if "obs" in shapes:
        lines += ["", "Columns of obs:" if blocks else "The task does not describe the columns of obs."]
    elif "actions" in shapes["action_mask"]:
        lines += ["", "The number of actions is open: the model runs on any number of channels."]
    for block in blocks[:_BLOCKS_SHOWN]:
        columns = f"{block['start']}:{block['start'] + block['width']}"
        lines.append(f"  {columns:<13} {block['meaning']}")
    lines += ["  ..."] if len(blocks) > _BLOCKS_SHOWN else []
    return [*lines, "", f"Wrote {path}", f"and its description, {path.with_suffix('.json')}"]
