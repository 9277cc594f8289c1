import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnn7.flags import evaluate as eval_flags
from rnn7.flags import predecessors, train_options
from rnn7.flags.files import flag_file
from rnn7.flags.sources import Source, resolve
from rnn7.flags.tools import COMPARE, QUERY, parse_comparison, parse_query
from rnn7.system.errors import BadInput
from tests.running import FIXTURES, ROOT, read, run, settings

SCRIPTS = (train_options.SCRIPT, eval_flags.SCRIPT, QUERY, COMPARE)


def test_the_defaults_are_neuralconvos():
    parsed = settings("")
    rate, optimization, data = parsed.training.rate, parsed.training.optimization, parsed.task.data
    assert (rate.learning_rate, rate.min_lr, rate.saturate_epoch) == (0.001, 0.00001, 20)
    assert (parsed.training.max_epoch, data.batch_size, parsed.task.architecture.hidden_size) == (
        50,
        10,
        300,
    )
    assert (
        optimization.gradient_clipping,
        optimization.momentum,
        data.dataset,
        data.max_vocab_size,
    ) == (
        5,
        0.9,
        0,
        0,
    )


def test_neuralconvos_data_folder_is_read_if_it_is_there():
    assert settings("").task.data.data == "demo"
    Path("data/cornell_movie_dialogs").mkdir(parents=True)
    assert settings("").task.data.data.endswith("data/cornell_movie_dialogs")


@pytest.mark.parametrize(
    "line", ["--gpu -1", "--gpu=-1", "-gpu -1", "--gpu = -1", "--gpu= -1", "--gpu =-1"]
)
def test_every_spelling_of_minus_one_means_the_cpu(line):
    assert settings(line).device.gpu == ()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--attention false", "--attention: a boolean flag takes no value"),
        ("--cuda=no", "--cuda: a boolean flag takes no value"),
        ("--gpu 0 1", "1: belongs to no flag"),
        ("--gpu --cuda", "needs a value"),
        ("--gpu -2", "must be -1"),
        ("--gpu 0,0", "each GPU once"),
        ("—gpu 1", "two plain hyphens"),
        ("--batch-size 3", "did you mean --batchSize"),
        ("--GPU 0", "did you mean --gpu"),
        ("--no-cuda", "did you mean --nocuda"),
        ("-rnn_size 128", "use --hiddenSize"),
        ("--batchSize 0", "--batchSize 0: must be at least 1"),
        ("--learningRate nan", "above 0"),
        ("--dropout 1", "below 1"),
        ("--minLR 0.1", "is above the learning rate"),
        ("--gpu -1 --cuda", "asks for the CPU"),
        ("--gpu 0 --cpuDevices 2", "asks for the CPU"),
        ("--seqLength 9", "only with --task lm"),
        ("--task lm --data x --attention", "only with --task dialog"),
        ("--optimizer rmsprop --momentum 0.5", "only with --optimizer"),
        ("--schedule 1:0.1", "only with --lrDecay schedule"),
        ("--lrDecay schedule", "also give --schedule"),
        ("--processId 0", "only with --coordinator"),
        ("--placeOn embedding=cpu --tieEmbeddings", "whole table"),
        ("--task lm --data x --context 2", "only with --task dialog"),
        ("--languages en", "the source and the target"),
        ("--resume", "also give --runDir"),
        ("--recipe nothing", "must be one of"),
        ("--format version1", "--format version1: must be one of auto, "),
        ("--cell my-cell", "or the name of a layer in --plugin"),
        ("--encoding rot13", "text encoding"),
        (f"--initFrom {FIXTURES}/format1/lm --cell lstm", "has gru"),
    ],
)
def test_a_bad_command_line_is_refused_with_its_cause(line, message):
    with pytest.raises(BadInput, match=message):
        settings(line)


@pytest.mark.parametrize(
    "line",
    [
        "--beam 2 --count 2",
        "--beam 2 --topK 3",
        "--beam 2 --seed 3",
        "--temperature 0 --seed 3",
        "--beam 2 --temperature 1",
        "--score a --prompt b",
        "--gpu 0,1",
        "--cpuDevices 2",
    ],
)
def test_eval_refuses_flags_that_conflict_or_have_no_effect(line):
    with pytest.raises(BadInput, match=line.split()[-2]):
        eval_flags.parse(shlex.split(line))


def test_a_runs_flag_file_works_for_another_device_size_and_corpus():
    Path("flags.txt").write_text(settings("--cuda --gpuMemoryFraction 0.5").flag_file)
    parsed = settings("--flagfile flags.txt --gpu -1 --hiddenSize 64 --data mine.csv")
    assert (parsed.device.gpu, parsed.device.cuda) == ((), False)
    assert (parsed.task.architecture.embedding_size, parsed.task.data.valid_fraction) == (64, 0.05)


def test_a_flag_file_is_read_as_people_write_it_and_the_command_line_wins():
    lines = ["\ufeff# mine", "--gpu 1  # it's free", " --hiddenSize = 64 --attention \\", ""]
    lines += ["--data=my 1.tsv", "--runDir 'a #2'", "// end"]
    Path("my.flags").write_bytes("\r\n".join(lines).encode())
    for line in ("--hiddenSize 32 --flagfile my.flags", "--flagfile=my.flags --hiddenSize 32"):
        parsed = settings(line)
        assert (
            parsed.device.gpu,
            parsed.task.architecture.hidden_size,
            parsed.task.architecture.attention,
        ) == ((1,), 32, True)
        assert (Path(parsed.task.data.data).name, parsed.training.run_dir) == (
            "my 1.tsv",
            Path("a #2"),
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"--gpu 1\nmaxEpoch=3", "line 2: maxEpoch=3"),
        (b"--flagfile my.flags", "includes itself"),
        ("--gpu 1".encode("utf-16"), "not UTF-8"),
        (b"--seqLength 5", "only with"),
    ],
)
def test_a_bad_flag_file_is_refused(content, message):
    Path("my.flags").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        settings("--flagfile my.flags")


@given(st.text(st.sampled_from(" #'\"\\-=/a猫"), min_size=1))
def test_any_path_survives_a_flag_file(path):
    Path("my.flags").write_text(flag_file({"data": path}))
    assert train_options.SCRIPT.read_file(Path("my.flags")) == {"data": path}


@given(
    st.lists(
        st.sampled_from(
            [
                *(f"--{name}" for name in train_options.SCRIPT.flags),
                *"-- - = 0 -1 1e999 a ' \0 1,2 1:x".split(" "),
            ]
        ),
        max_size=5,
    )
)
def test_any_flag_file_gives_settings_or_a_message(words):
    Path("my.flags").write_text(" ".join(words))
    try:
        assert settings("--flagfile my.flags").flag_file
    except BadInput as error:
        assert str(error).count("\n") == 0


@pytest.mark.parametrize("recipe", train_options.RECIPES)
def test_a_recipe_yields_to_the_command_line_and_its_run_can_be_repeated(recipe):
    parsed = settings(f"--lrDecay none --hiddenSize 10 --recipe {recipe} --data copy")
    assert parsed.task.architecture.hidden_size == 10 and parsed.training.optimization.cutoff_norm
    Path("flags.txt").write_text(parsed.flag_file)
    assert settings("--flagfile flags.txt").flag_file == parsed.flag_file
    assert recipe in train_options.SCRIPT.flags["recipe"].help


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_help_lists_every_flag_without_importing_jax(script):
    result = run(f"{script.name} -h", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0 and not re.search(r"\| +jax\b", result.stderr)
    assert all(f"--{name} " in result.stdout for name in script.flags)
    assert result.stdout in (ROOT / "docs" / "flags.md").read_text()


def test_advice_to_users_of_the_predecessors_names_real_flags():
    for script, advice in (
        (train_options.SCRIPT, predecessors.TRAIN),
        (eval_flags.SCRIPT, predecessors.EVAL),
    ):
        assert not advice.keys() & script.flags.keys()
        assert set(re.findall(r"--(\w+)", " ".join(advice.values()))) <= script.flags.keys()


def test_every_command_in_the_docs_has_flags_that_exist():
    text = "\n".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    for script in SCRIPTS:
        commands = re.findall(rf"python {script.name}((?:\\\n|[^\n`|#])*)", text)
        assert commands and set(re.findall(r" --(\w+)", " ".join(commands))) <= {
            *script.flags,
            "help",
        }


@pytest.mark.parametrize("name", ["data", "validData", "testData", "initFrom"])
def test_a_second_input_is_refused_unless_it_overrides_a_files(name):
    Path("my.flags").write_text(f"--{name} a\n--{name} b")
    for line in (f"--{name} a --{name}=b", "--flagfile my.flags"):
        with pytest.raises(BadInput, match=f"--{name} is given as both a and b"):
            settings(line)
    Path("my.flags").write_text("--data a")
    assert settings("--flagfile my.flags --data b --data b").task.data.data.endswith("/b")


def test_of_two_values_for_a_setting_the_last_counts_and_the_user_is_told(capsys):
    assert settings("--seed 3 --seed 4").training.seed == 4
    assert "--seed is given as both 3 and 4" in capsys.readouterr().err


def test_a_users_own_demo_is_read_when_it_is_named_and_mentioned_when_it_is_not(capsys):
    Path("demo").write_text("a\tb\nc\td\n")
    parsed = settings("--data demo --testData demo").task.data
    assert parsed.data == parsed.test_data == str(Path("demo").absolute())
    assert len(read("").train) > 1000 and "give --data ./demo" in capsys.readouterr().err
    assert settings("--data demo --runDir demo").task.data.data == "demo"


@pytest.mark.parametrize("line", ["--", "-- --flagfile x", "--undefok=sede --sede 1", "--nocuda=1"])
def test_absls_own_directives_cannot_make_it_ignore_a_word(line):
    with pytest.raises(BadInput, match=line.split()[0].partition("=")[0].replace("--no", "--")):
        settings(line)


def test_each_source_overrides_those_below_it_and_is_named_as_the_flags_source():
    sources = {}
    for source in list(Source)[2:]:  # all but the two kinds of default
        sources[source] = {"hiddenSize": str(source.value)}
        flags, source_of = resolve(sources)
        assert flags["hiddenSize"] == flags["embeddingSize"] == str(source.value)
        assert source_of["hiddenSize"] is source
    assert source_of["embeddingSize"] is Source.DEFAULT
    assert source_of["tokenizer"] is Source.TASK_DEFAULT


def test_a_resume_takes_the_command_line_then_files_then_a_recipe_then_the_runs_flags():
    Path("run").mkdir()
    Path("run/.lock").touch()
    Path("run/flags.txt").write_text(settings("--seed 5 --batchSize 7 --maxEpoch 7").flag_file)
    Path("my.flags").write_text("--maxEpoch 8 --dropout 0.3")
    parsed = settings("--dropout 0.4 --flagfile my.flags --recipe faq --runDir run --resume")
    assert (parsed.training.seed, parsed.task.data.batch_size) == (5, 16)
    assert (parsed.training.max_epoch, parsed.task.regularization.dropout) == (8, 0.4)


def test_python_keywords_become_a_command_line():
    script = train_options.SCRIPT
    keywords = {"gpu": [0, 1], "cuda": False, "data": Path("a b"), "schedule": {5: 0.5}}
    expected = ["--gpu=0,1", "--nocuda", "--data=a b", "--schedule=5:0.5"]
    assert script.arguments_from(keywords | {"seed": None}) == expected
    for keywords, message in (
        ({"hidden_size": 3}, "did you mean --hiddenSize"),
        ({"data": ""}, "--data: needs a value"),
        ({"seed": 3}, "seed: is not a keyword here; those are data"),
    ):
        with pytest.raises(BadInput, match=message):
            script.arguments_from(keywords, allowed=[script.flags["data"]])


def test_the_gpu_plugin_is_installed_only_by_that_flag_alone():
    assert parse_query(["--installPlugin"]).install_plugin
    assert not parse_query(["-1", "--json"]).install_plugin
    for other in ("0", "-1", "--json"):
        with pytest.raises(BadInput, match="without a number or --json"):
            parse_query(["--installPlugin", other])


@pytest.mark.parametrize(
    ("line", "message"), [("--json --csv", "keep one"), ("--xAxis time", "only with --plot")]
)
def test_compare_refuses_flags_that_conflict_or_have_no_effect(line, message):
    with pytest.raises(BadInput, match=message):
        parse_comparison(line.split())


def test_dense_embeddings_are_refused_only_where_every_embedding_is_tied():
    line = "--recipe faq --denseEmbeddings --data a.txt --task"  # The recipe has --tieEmbeddings.
    for task in ("dialog", "classify"):
        assert "--denseEmbeddings" in settings(f"{line} {task}").flag_file
    with pytest.raises(BadInput, match="not tied to the output layer"):
        settings(f"{line} lm")
