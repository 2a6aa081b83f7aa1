"""Plans whose arms differ in more than speculation."""

import pytest
from helpers import write

from paircard.plan import Change
from paircard.plan.arguments import overridden
from paircard.preflight import read_study
from paircard_loadgen import InputError

TARGET = '[target]\nmodel = "org/m"\nrevision = "v1"\n'
MTP = '[baseline.speculation]\nmethod = "mtp"\nnum_speculative_tokens = 1\n'
URLS = '[baseline]\nurl = "http://a"\n[candidate]\nurl = "http://b"\n'
NO_WORSE = '[criteria]\ngoal = "no-worse"\n'


def study_of(tmp_path, text):
    return read_study(write(tmp_path / "plan.toml", TARGET + text))[0]


@pytest.mark.parametrize(
    ("shared", "of_arm", "merged"),
    [
        ("--a 1 --b 2", "--a 3", "--b 2 --a 3"),
        ("--max_num_seqs=8", "--max-num-seqs 16", "--max-num-seqs 16"),
        ("--enable-x --b", "--no-enable-x", "--b --no-enable-x"),
        ("--sizes 1 2 4 --b -1", "--sizes 8", "--b -1 --sizes 8"),
        ("--c.x 1 --c.y 2", "--c.x 3", "--c.y 2 --c.x 3"),
        ("--c.x 1", "--c {}", "--c {}"),
    ],
)
def test_a_flag_of_an_arm_replaces_the_shared_one(shared, of_arm, merged):
    assert overridden(shared.split(), of_arm.split()) == merged.split()


def test_the_candidate_keeps_the_baseline_s_speculation(tmp_path):
    study = study_of(tmp_path, f'{MTP}[candidate]\nargs = ["--quantization", "fp8"]\nenv = {{ A = "1" }}\n')
    assert study.candidate.speculation == {"method": "mtp", "num_speculative_tokens": 1}
    assert study.changes == [Change("--quantization", None, ["fp8"]), Change("$A", None, "1")]


def test_the_method_none_takes_the_speculation_away(tmp_path):
    study = study_of(tmp_path, f'{MTP}[speculation]\nmethod = "none"\n')
    assert study.changes == [Change("speculation", study.baseline.speculation, None)]


def test_another_model_does_not_get_the_target_s_revision(tmp_path):
    study = study_of(tmp_path, '[candidate]\nmodel = "org/fp8"\n')
    assert study.baseline.revision == "v1"
    assert study.candidate.revision is None


def test_with_a_url_the_model_is_only_the_served_name(tmp_path):
    study = study_of(tmp_path, f'{URLS}model = "alias"\ndiffers = []\n')
    assert study.candidate.model == "org/m"
    assert study.changes == []


@pytest.mark.parametrize(
    "text",
    ['[speculation]\nmethod = "none"\n', NO_WORSE, f"{URLS}differs = []\n", URLS + NO_WORSE, MTP + NO_WORSE],
)
def test_arms_may_be_alike_if_the_plan_means_it(tmp_path, text):
    assert study_of(tmp_path, text).changes == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"\[speculation\] is missing, so the arms do not differ"),
        (URLS, "do not differ. State .* or candidate.differs"),
        (MTP + MTP.replace("baseline.", ""), "line 7: speculation is the same as the baseline's"),
        (
            '[engine]\nargs = ["--a_b=1"]\n[candidate]\nargs = ["--a-b", "1"]\n',
            "line 7: candidate.args is as in",
        ),
        ('[candidate]\nengine = "vllm"\n', "line 5: candidate.engine is as in the baseline"),
        (f'{URLS}args = ["--a"]\n', "line 8: candidate.args cannot reach a server that runs already"),
        ('[candidate]\nmodel = "x"\ndiffers = []\n', "line 6: candidate.differs is for an attached server"),
        ('[baseline]\nurl = "http://a"\n[candidate]\nmodel = "x"\n', "candidate.url is missing"),
        ('[baseline]\ndiffers = ["a"]\n', "line 5: baseline.differs belongs under"),
        (MTP.replace("baseline", "candidate"), r"line 4: candidate.speculation is written \[speculation\]"),
        (
            '[baseline.speculation]\nmethod = "ngram"\n',
            "baseline.speculation.num_speculative_tokens is missing",
        ),
        ('[candidate]\nengine = "vlm"\n', "line 5: candidate.engine: 'vlm' is not valid"),
        ('[baseline]\nargs = ["--port", "1"]\n', "line 5: baseline.args: --port cannot be used"),
        ('[engine]\nargs = ["--port", "1"]\n[baseline]\nargs = ["--a"]\n', "line 5: engine.args: --port"),
        ('[candidate]\nenv = { CUDA_VISIBLE_DEVICES = "1" }\n', "line 5: candidate.env.CUDA_VISIBLE_DEVICES"),
        (
            '[candidate]\nenv = { DB_PASSWORD = "hunter2hunter2" }\n',
            "line 5: candidate.env.* looks like a secret",
        ),
        (
            '[candidate]\nmodel = "x"\n[diagnosis]\ncontrol = true\n',
            "line 7: diagnosis.control explains only",
        ),
        ('[candidate]\nmodel = "x"\n[criteria]\ntolerance = 0.2\n', "line 7: criteria.tolerance counts only"),
        (f"{NO_WORSE}min_latency_speedup = 1.1\n", "line 6: criteria.min_latency_speedup cannot go with"),
        (f"{NO_WORSE}tolerance = 0.03\n", "line 6: criteria.tolerance: 0.03 cannot be decided.* at least 5"),
    ],
)
def test_a_plan_that_contradicts_itself_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        study_of(tmp_path, text)


@pytest.mark.parametrize("more", [URLS, "[load]\nlaunches = 5\nrounds = 5\n"])
def test_attached_servers_or_more_launches_can_decide_a_small_tolerance(tmp_path, more):
    criteria = study_of(tmp_path, f"{more}{NO_WORSE}tolerance = 0.03\n").criteria
    assert criteria.min_latency_speedup == pytest.approx(1 / 1.03)
    assert criteria.min_throughput_ratio == 0.97
    assert criteria.max_ttft_ratio == 1.03
