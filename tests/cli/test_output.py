import csv
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mne_sbl._output import output_folder, safe_name, safe_names, write_table
from mne_sbl.cli import main


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a_2", "../a", "NUL", "é" * 300, "-x"])))
def test_names_are_single_distinct_and_short(texts):
    names = safe_names(texts)
    assert len({name.casefold() for name in names}) == len(texts)
    for name in names:
        assert 0 < len(name.encode()) < 130
        assert not set(name) & set('/\\.:<>"|?* \0\n')
        assert not name.startswith("-")


def test_names_stay_readable():
    assert safe_name("Auditory/Left") == "Auditory_Left"
    assert safe_name("réponse") == "réponse"


def test_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", " @a", "-x", 'a,"b"\nc', -1.5, None, float("nan")]
    write_table(tmp_path / "t.csv", [dict(zip("abcdefg", cells, strict=True))])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "' @a", "'-x", 'a,"b"\nc', "-1.5", "", ""]


def test_a_failure_changes_nothing(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), output_folder(tmp_path, "ab", overwrite=True) as draft:
        (draft / "a").write_text("new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_an_unannounced_file_is_not_replaced_either(tmp_path):
    (tmp_path / "b").write_text("old")
    with pytest.raises(FileExistsError), output_folder(tmp_path) as draft:
        (draft / "a").write_text("new")
        (draft / "b").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "old"}


def test_overwriting_drops_stale_results_and_keeps_other_files(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("old")
    with output_folder(tmp_path, "ab", overwrite=True) as draft:
        (draft / "a").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "c": "old"}


def test_the_command_prints_a_warning_once(monkeypatch, capsys):
    def run(arguments):
        warnings.simplefilter("always")
        for text in ("first", "second", "first"):
            warnings.warn(text, stacklevel=1)

    monkeypatch.setattr("mne_sbl.cli.solve.run", run)
    assert main(["solve", "a-ave.fif", "a-fwd.fif", "--out", "unused"]) == 0
    assert capsys.readouterr().err == "mne-sbl: warning: first\nmne-sbl: warning: second\n"
