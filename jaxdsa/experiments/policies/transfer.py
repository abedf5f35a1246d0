"""Putting a saved policy to work on another task than it was trained on, if it fits there."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdsa.compute.engine import by_path
from jaxdsa.compute.job import Job
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.policies.load import stored_template
from jaxdsa.experiments.setting import Setting
from jaxdsa.methods.learner import Learner
from jaxdsa.methods.parts.tasks import Tasks
from jaxdsa.methods.protocol import Policy
from jaxdsa.settings import declarations, read
from jaxdsa.training.numerics import key_of


def changed_setting(trained: Setting, changes: dict[str, Any], modules: UserModules) -> Setting:
    """The stored setting with these `env.*` keys, or a refusal if its policies cannot play there."""
    setting = Setting.from_record(trained.id, trained.record, modules, changes)
    if isinstance(method := setting.job.method, Learner):
        # Nothing is trained here, so the new task need not be one that training could vary.
        setting.job = dataclasses.replace(setting.job, method=method.replace(tasks=Tasks()))
    shapes = {name: leaf.shape for name, leaf in by_path(stored_template(trained.job)).items()}
    if reason := misfit(shapes, setting.job):
        change = " ".join(f"{key}={value}" for key, value in changes.items())
        raise ConfigError(
            f"The saved policy does not fit {change}: {reason}. Change only what keeps the numbers of "
            "actions and inputs. A learner with shared weights and agent_id=false fits more agents, and "
            "adhoc more channels too."
        )
    _check_effect(setting.job, changes)
    return setting


def misfit(shapes: Mapping[str, tuple[int, ...]], job: Job) -> str | None:
    """Why a policy whose arrays have these shapes is none for `job`, if it is not."""
    needed = {name: leaf.shape for name, leaf in by_path(stored_template(job)).items()}
    for name in {**shapes, **needed}:
        if shapes.get(name) != needed.get(name) and not _starts_anew(name, job):
            have = f"its {name} has the shape {shapes[name]}" if name in shapes else f"it has no {name}"
            return f"{have}, where {needed.get(name, 'no such array')} is needed"
    return None


def fitted(arrays: Mapping[str, np.ndarray], job: Job) -> Policy:
    """The stacked `arrays`, in which `misfit` finds no fault, as policies for `job`."""
    template, arrays = stored_template(job), dict(arrays)
    needed = by_path(template)
    if any(name not in arrays or arrays[name].shape[1:] != leaf.shape for name, leaf in needed.items()):
        rows = len(next(iter(arrays.values())))
        memory = job.method.begin(key_of(jnp.uint32(0)), job.env, job.steps)
        for name, leaf in by_path(Policy(None, memory)).items():
            arrays[name] = np.broadcast_to(leaf, (rows, *leaf.shape))
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in needed])


def _starts_anew(name: str, job: Job) -> bool:
    return job.method.forgets and name.partition(".")[0] == "memory"


def _check_effect(job: Job, changes: dict[str, Any]) -> None:
    """Policies meet the task as it stood at the end, when a schedule may have replaced a value."""
    final = job.env.at_step(jnp.int32(job.steps_taken))
    for name, declared in declarations(job.env).items():
        if f"env.{name.lower()}" in changes and not declared.static and not declared.parts:
            given, in_force = read(job.env, name), read(final, name)
            if given is not None and not np.allclose(given, in_force):
                raise ConfigError(
                    f"env.{name}={given} would have no effect: during training the task changes it to "
                    f"{np.asarray(in_force)!s}. Switch that change off too, or set the value it changes to."
                )
