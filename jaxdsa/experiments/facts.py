"""The facts that a run directory keeps of each setting for its reports."""

from typing import Any

from jaxdsa.training.job import Job


def facts_for_reports(job: Job, trained: Job | None = None) -> dict[str, Any]:
    """`trained` is the job that made the policies, where they are scored again under other conditions."""
    limited = [job.env.cost_metric] if job.env.cost_metric and "cost" in job.method.reads else []
    return {
        "eval_episodes": job.eval_episodes,
        "exact": job.env.exact_values(),
        "description": job.env.describe(),
        "main_metric": job.env.main_metric,
        "table_metrics": list(dict.fromkeys([*job.env.table_metrics, *limited])),
        "units": job.env.units,
        "lower_is_better": job.env.lower_is_better,
        "evaluation_mode": job.method.evaluation_mode,
        "privileges": job.method.privileges,
    }
