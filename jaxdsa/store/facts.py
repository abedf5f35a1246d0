"""What a report needs to know of a setting, since it builds neither the task nor the method."""

import pydantic


class Published(pydantic.BaseModel):
    """What one place in a paper reports for a setting, by metric."""

    source: str
    means: dict[str, float]


class ReportFacts(pydantic.BaseModel):
    eval_episodes: int
    exact: dict[str, dict[str, float]]
    description: str = ""
    main_metric: str
    table_metrics: list[str]
    units: dict[str, str]
    lower_is_better: list[str]
    evaluation_mode: str
    privileges: list[str]
    published: list[Published] = []
