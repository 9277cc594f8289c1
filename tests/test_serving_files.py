"""A file's bytes go to the readers, and what they cannot settle comes back as choices."""

import asyncio
import re
from dataclasses import replace

import pytest

from rnn7.commands import eval as eval_script
from rnn7.data.series.frequency import Frequency
from rnn7.serving import api, uploads
from tests.running import FIXTURES
from tests.served import api_of, client_of, load

MODEL = FIXTURES / "format3" / "forecast"


def send(content, **query):
    async def main():
        async with client_of(api_of(MODEL)) as client:
            return await (await client.post("/v1/predict/file", data=content, params=query)).json()

    return asyncio.run(main())


def table(*values, header="date\ty", dates="2024-01-{:02}"):
    rows = (f"{dates.format(day)}\t{value}" for day, value in enumerate(values, 1))
    return "\r\n".join([header, *rows])


def test_the_download_is_what_predict_prints_and_holds_no_formula(tmp_path, capsys):
    content = table(3, 4, 5, header="date\t=cost;=A1") + "\r\nTotal\t12"
    (file := tmp_path / "past.tsv").write_text(content)
    eval_script.main([f"--model={MODEL}", f"--predict={file}"])
    printed, answer = capsys.readouterr().out.splitlines(), send(file.read_bytes(), name=file.name)
    header, *lines = answer["csv"].splitlines()
    assert header == printed[0] and lines[0].startswith("\"'=cost;'=A1\",2024-01-04,")
    assert [line.split(",")[1:] for line in lines] == [line.split(",")[1:] for line in printed[1:]]
    assert answer["report"][0] == "Read past.tsv as tab-separated"
    sentences = answer["report"] + answer["notes"]
    assert [text for text in sentences if "Total" in text] == answer["notes"][:1]


@pytest.mark.parametrize(
    "cells",
    [table("1.200,5", "7,25", "3"), "sep=\t\nUmsatz\n1.200,5\n7,25\n3", "sep=\t\n1200,5\n7,25\n3"],
)
def test_pasted_cells_may_have_decimal_commas(cells):
    model = load(MODEL)  # It is made a model of bare steps, since a lone column has no times.
    preprocessor = replace(model.preprocessor, frequency=Frequency())
    model = replace(model, config=replace(model.config, preprocessor=preprocessor))
    panel, _ = model.read([uploads.upload(cells.encode(), {}).document], model.reading())
    assert [values.tolist() for values in panel.all_series()] == [[1200.5, 7.25, 3]]


@pytest.mark.parametrize(
    ("content", "flag", "value", "expected"),
    [
        (table(1, 2, header="date\tŒuf").encode("cp1252"), "encoding", "cp1252", {"series": "Œuf"}),
        (table(1, 2).encode("utf-16"), "encoding", "utf-16", {"values": [1, 2]}),
        (table("1,250", "2,500").encode(), "decimal", ",", {"values": [1.25, 2.5]}),
        (table(1, 2, "shut", 4).encode(), "naValues", "shut", {"values": [1, 2, None, 4]}),
        (b"date,sales\n01/02/2024,3", "dateFormat", "%d/%m/%Y", {"start": "2024-02-01"}),
        ((table(1, 2, 3) + "\n2024-01-03\t4").encode(), "aggregate", "sum", {"values": [1, 2, 7]}),
    ],
)
def test_a_refusal_names_no_flag_and_offers_a_choice_that_works(content, flag, value, expected):
    error = send(content)["error"]
    assert "--" not in error["message"] and error["param"] == flag
    assert value in [choice["value"] for choice in error["choices"]]
    assert expected.items() <= send(content, **{flag: value})["past"][0].items()


def test_a_second_spelling_of_a_missing_value_is_offered_along_with_the_first():
    error = send(table(1, 2, 3, "shut", "ill", 6).encode(), naValues="shut")["error"]
    assert [choice["value"] for choice in error["choices"]] == ["shut,ill"]


def test_the_page_has_a_field_for_each_flag():
    _, _, form = (api.PAGE / "index.html").read_text().partition("<template")
    assert sorted(re.findall(r'name="(\w+)"', form)) == sorted(uploads.QUERY_FLAGS)


@pytest.mark.parametrize("query", [{"decimal": ";"}, {"plot": "a.png"}, {"name": "a" * 256}])
def test_a_bad_or_unknown_flag_is_refused(query):
    assert [send(table(1, 2).encode(), **query)["error"]["param"]] == list(query)
