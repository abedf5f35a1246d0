import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.syntax import MAX_BYTES, parse_file, parse_overrides
from jaxdsa.experiments.config.write import yaml_bytes

CLEAN = "method:\n  - greedy\n  - {name: vdn, label: né}\nenv.p_on: [0.1, 1e-3]\n"
PARSED = {"method": ["greedy", {"name": "vdn", "label": "né"}], "env.p_on": ["0.1", "1e-3"]}


@pytest.fixture
def parse(tmp_path):
    def parse(content):
        path = tmp_path / "config.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return parse_file(path)

    return parse


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("method", "Method").replace("label", "LABEL"),
        f"# a title\n---\n{CLEAN}\n\n---\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(parse, content):
    assert parse(content) == PARSED


def test_scalars_stay_text_and_only_a_bare_null_is_none(parse):
    assert parse("a: [no, 010, 1:30, null, 'null']") == {"a": ["no", "010", "1:30", None, "null"]}


def test_anchors_and_merges_work_and_own_keys_win(parse):
    parsed = parse("method:\n- &base {name: vdn, lr: 1}\n- {lr: 2, <<: *base}\n")
    assert parsed["method"][1] == {"name": "vdn", "lr": "2"}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 99))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("steps: 1\nmethod: vdn\nSteps: 2\n", "line 3: 'steps' is given twice"),
        ("method:\n- name: vdn\n  lr: 1\n  lr: 2\n", "line 4: 'lr' is given twice"),
        ("method:\n\t- vdn\n", "line 2: .*tab"),
        ("steps: 1\nmethod: [vdn, qmix\nn_seeds: 2\n", "line 3: .*starts on line 2"),
        ("method: vdn\n---\nmethod: qmix\n", "line 2: a second document"),
        ("method: !!python/object/apply:os.getcwd []\n", "line 1: tags"),
        ("a: &a [*a]\n", "no complete anchor"),
        ("method=vdn\n", "key: value"),
        ("", "key: value"),
        ("label: né".encode("latin-1"), "UTF-8"),
        (LAUGHS, "more than 100,000 values"),
        (TOWER, "nested more than"),
        ("a: " + "[" * 5000, "nested more than"),
        ("#" * (MAX_BYTES + 1), "larger than 1 MiB"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_is_refused_with_its_cause(parse, content, message):
    with pytest.raises(ConfigError, match=message):
        parse(content)


def test_commas_outside_brackets_sweep():
    parsed = parse_overrides(["A=1,2", "b=[1,2],[3,4]", "c=my_module:Mine", "d=null"])
    assert parsed == {"a": ["1", "2"], "b": [["1", "2"], ["3", "4"]], "c": ["my_module:Mine"], "d": [None]}


@pytest.mark.parametrize(
    ("argument", "number"),
    [
        ("steps=3,600", "3_600"),
        ("steps=1,500,000", "1_500_000"),
        ("steps=12,500,25,000", "12_500"),
        ("n_seeds=1,024", "1_024"),
        ("env.episode_length=1,200", "1_200"),
        ("method.buffer=2,500", "2_500"),
        ("env.shift_step=12,500", "12_500"),
        ("env.p_off=0,4", "0.4"),
        ("env.miss=0,1", "0.1"),
        ("env.arrival_rate=0,6", "0.6"),
        ("method.cost_limit=0,15", "0.15"),
        ("method.lr=0,001,0,003", "0.001"),
        ("method.lr=2,5e-3", "2.5e-3"),
        ("env.mine=0,05", "0.05"),
    ],
)
def test_a_number_with_a_comma_is_no_sweep(argument, number):
    with pytest.raises(ConfigError, match=f"Commas sweep.*Write {number}") as refusal:
        parse_overrides([argument])
    if "end it with a comma" in str(refusal.value):
        key, _, text = argument.partition("=")
        assert parse_overrides([str(refusal.value).split()[-1]]) == {key: text.split(",")}


@pytest.mark.parametrize(
    "argument",
    [
        *("method.hidden=64,128", "method.hidden=8,128,256", "method.buffer=200,500", "method.n_envs=1,128"),
        *("seeds=42,123", "seeds=1,234", "seeds=01,02", "steps=480,960", "eval_episodes=32,128"),
        *("env.n_agents=10,100", "env.pu_penalty=0,5", "env.shadowing_db=0,8", "method.entropy=0,1e-2"),
        *("env.p_on=0,0.3", "env.mine=1,2", "env.mine=64,128"),
    ],
)
def test_real_sweeps_stay_sweeps(argument):
    key, _, text = argument.partition("=")
    assert parse_overrides([argument]) == {key: text.split(",")}


@pytest.mark.parametrize(
    "line",
    [
        *("steps: 3,600", "steps: [3,600]", "steps: [24,000, 48,000]", "env.p_on: [0,1, 0,3]"),
        *("env: {name: dsa, steps: 3,600}", "env: {name: dsa, p_on: 0,3, n_agents: 2}", "method.lr: 0,003"),
    ],
)
def test_a_files_number_with_a_comma_is_named(parse, line):
    with pytest.raises(ConfigError, match="line 2: a comma is no part of a number"):
        parse(f"method: vdn\n{line}\n")


def test_lists_and_text_may_hold_commas(parse):
    text = "env.p_on: [0,1]\nmethod.hidden: [64,128]\nmethod:\n  label: 1,2\n  name: my:Net\n  hidden: 8,8\n"
    method = {"label": "1,2", "name": "my:Net", "hidden": "8,8"}
    assert parse(text) == {"env.p_on": ["0", "1"], "method.hidden": ["64", "128"], "method": method}


@pytest.mark.parametrize(
    "arguments", [["steps"], ["steps="], ["=1"], ["a=[1"], ["a=1,,2"], ["a=1]: [2"], ["a=1", "A=2"]]
)
def test_a_bad_argument_is_refused(arguments):
    with pytest.raises(ConfigError):
        parse_overrides(arguments)


def test_options_for_an_outside_task_keep_their_case_and_get_their_types(parse):
    written = "{N: 3, rate: 1e-3, fast: no, name: '7', Grid: {Size: [8,800]}, none: null, kind: None_of}"
    typed = {
        "N": 3,
        "rate": 1e-3,
        "fast": False,
        "name": "7",
        "Grid": {"Size": [8, 800]},
        "none": None,
        "kind": "None_of",
    }
    assert parse_overrides([f"env.options={written},{{}}"]) == {"env.options": [typed, {}]}
    content = parse(f"env: {{name: x, Options: {written}, Horizon: 5}}")
    assert content == {"env": {"name": "x", "options": typed, "horizon": "5"}}
    tricky = {"env.options": {"a": "1e-3", "b": "none", "c": 1e-9, "d": ""}}
    assert parse(yaml_bytes(tricky)) == tricky
    with pytest.raises(ConfigError, match="one mapping"):
        parse_overrides(["env.options.N=3"])
