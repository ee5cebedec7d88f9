import json
import shutil
import sys
from datetime import date

import pytest

pytest.importorskip("tree_sitter")
pytest.importorskip("polars")

import h5py
import polars as pl
from planner_agent.support import FIXTURES, Recording

from extensions.planner_agent import ExplorationAgent
from extensions.planner_agent.explore.figures import describe_file
from extensions.planner_agent.explore.survey import DATA, File
from runtime.history import text_in
from runtime.models.script import call, http_error, say

from helpers import put

CLEAN = "id,price,day\n007,1234.5,2026-01-13\n008,,2026-02-01\n009,0.25,2026-03-02\n010,2,2026-03-02\n"
GERMAN = "id;price;day\n007;1.234,5;13.01.2026\n008;;01.02.2026\n009;0,25;02.03.2026\n010;2;02.03.2026\n"
FRAME = pl.DataFrame({"id": ["007", "008", "009", "010"], "price": [1234.5, None, 0.25, 2.0]})
ID = "| id | String | 0 | 4 |"
PRICE = "| price | Float64 | 1 | 3 | 0.25 | 1.125 | 2 | 618.25 | 1234.5 | 412.25 | 712.0899259 |"


def analysis(path):
    return "\n".join(describe_file(File(path.name, path, path.stat().st_size, DATA)))


def explore(folder, **options):
    model = Recording(say("A summary."))
    report = ExplorationAgent(folder, model=model, verbose=False, **options).explore()
    return report, text_in(model.requests[0].history[0])


@pytest.mark.slow
def test_the_figures_of_a_clean_file(tmp_path):
    text = analysis(put(tmp_path, "a.csv", CLEAN))
    assert "4 rows x 3 columns" in text and ID in text and PRICE in text
    assert f"| day | Date | 0 | 3 | {date(2026, 1, 13)} |" in text and "Check" not in text


@pytest.mark.parametrize(
    "content",
    [
        GERMAN,
        ("Bestellungen März;;\n;;\n" + GERMAN.replace("\n008", "\n;;\n\n008")),
        "\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace("1234.5", '"$1,234.50"').replace(",,", ",N/A,"),
        CLEAN.replace("2026-01-13", "1/13/2026")
        .replace("2026-02-01", "2/1/2026")
        .replace("2026-03-02", "3/2/2026"),
    ],
)
@pytest.mark.slow
def test_a_file_as_people_save_it_gives_the_same_figures(tmp_path, content):
    lines = analysis(put(tmp_path, "b.csv", content)).splitlines()
    assert [line for line in lines if "Above" not in line] == analysis(
        put(tmp_path, "a.csv", CLEAN)
    ).splitlines()


@pytest.mark.parametrize(
    ("content", "doubt"),
    [
        ("a;b\nx;1,234\ny;2,500\n", 'line 2: "1,234" is ambiguous'),
        ("a;b\nx;7\ny;2.500\n", 'line 3: "2.500" is ambiguous'),
        ("a,b\nx,01/02/2026\ny,03/04/2026\n", '"01/02/2026" is ambiguous'),
        ("a;b\nx;1,5\ny;2.5\n", "another decimal mark"),
        ("a,b\nx,1\ny,2\nz,three\n", 'line 4: "three" is no number'),
        ("a,b\nx,1\ny,2\nTotal,4\n", "may be a row of totals"),
        ("a,b\nx,50%\ny,0.25\nz,25%\n", 'line 3: "0.25" has no percent sign'),
        ('a\tb\tc\n1\t"Giliap\t1975\n2\tOther\n3\tSingle 12"\t1985\n4\tx\t2001\n', "Line 2 has a quote"),
        ('a,b,c\n1,x,1970\n2,"Giliap,1975\n3,Single 12",1985\n4,x,2001\n', "Line 3 has a quote"),
        ('a,b,c\n1,"Giliap,1975\n2,Other\n3,Single 12",1985\n4,x,2001\n', "Line 2 has a quote"),
        ('a,b,c\n1,"Giliap\n2,Other,1980\n3,Single 12",1985\n4,x,2001\n', "Line 2 has a quote"),
        ("a,b\nFR,1\nNA,2\n", '"NA" may mean a missing value'),
    ],
)
@pytest.mark.slow
def test_what_is_ambiguous_is_named(tmp_path, content, doubt):
    assert doubt in analysis(put(tmp_path, "a.csv", content))


def test_a_neighbouring_column_settles_the_decimal_mark(tmp_path):
    text = analysis(put(tmp_path, "a.csv", "a;b\n1.234;0,5\n2.500;1,5\n"))
    assert "| a | Int64 | 0 | 2 | 1234 |" in text and "Check" not in text


def test_a_minus_is_read_as_accountants_write_it(tmp_path):
    text = analysis(put(tmp_path, "a.csv", "a,b\nx,($3.00)\ny,2.00-\nz,-$1.00\n"))
    assert "| b | Float64 | 0 | 3 | -3 | -2.5 | -2 | -1.5 | -1 |" in text


def test_version_numbers_are_no_dates(tmp_path):
    assert "| b | String |" in analysis(put(tmp_path, "a.csv", "a,b\nx,1.2.3\ny,1.10.12\n"))


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        rows = [(code.encode(), float("nan") if price is None else price) for code, price in FRAME.rows()]
        file.create_dataset("group/orders", (4,), [("id", "S3"), ("price", ">f8")])[...] = rows
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")


WRITERS = {
    "a[1].parquet": FRAME.write_parquet,
    "a.feather": FRAME.write_ipc,
    "a.json": FRAME.write_json,
    "a.JSONL": FRAME.write_ndjson,
    "columns.json": lambda path: path.write_text(json.dumps(FRAME.to_dict(as_series=False))),
    "nested.json": lambda path: path.write_text(json.dumps({"page": 1, "items": FRAME.to_dicts()})),
    "a.h5": write_hdf5,
    "a.xlsx": lambda path: shutil.copy(FIXTURES / "orders.xlsx", path),
    "a.xls": lambda path: shutil.copy(FIXTURES / "orders.xls", path),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.slow
def test_every_format_gives_the_same_figures(tmp_path, name):
    WRITERS[name](tmp_path / name)
    text = analysis(tmp_path / name)
    assert "4 rows x 2 columns" in text and ID in text and PRICE in text


def test_every_sheet_is_read_and_small_numbers_survive():
    text = analysis(FIXTURES / "orders.xlsx")
    assert "Above the header: Orders 2026" in text and "| 1.5e-12 |" in text and "The sheet is empty." in text


def test_frames_that_pandas_saved_get_their_names_and_nothing_is_unpickled():
    fixed, table = analysis(FIXTURES / "pandas.h5").split("####")[1:]
    assert PRICE in fixed and "pickled" in fixed and PRICE in table and ID in table
    assert all("| day | Datetime | 0 | 4 | 2026-01-01" in text for text in (fixed, table))


def test_odd_json_is_described(tmp_path):
    text = analysis(put(tmp_path, "a.jsonl", '{"a": 1, "b": [1]}\n\nbroken\n{"a": "x"}\n'))
    assert "from line 3" in text and "| a | String | 0 | 2 |" in text and "| b | String | 1 | 1 |" in text


@pytest.mark.slow
def test_a_report_has_every_section_and_survives_unreadable_files(folder):
    files = {"src/app.py": "x", "README.md": "x", "package.json": "{}", "logo.png": b"\0", "z.csv": CLEAN}
    files |= {f"bad.{kind}": b"\0junk" for kind in ("csv", "xlsx", "parquet", "feather", "h5", "json")}
    for name, content in {**files, ".env": "hidden", "<b>|.csv": "a\n<script>\n"}.items():
        put(folder, name, content)
    report, sent = explore(folder, context_prompt="Mind the {prices}")
    assert (folder / "notes/exploration_report.md").read_text() == report
    for category in ("Source code | 1", "Data | 8", "Configuration | 1", "Documentation | 1", "Binary | 1"):
        assert f"| {category} |" in report
    assert "- src/\n  - app.py" in report and "\nA summary.\n" in report and "<script>" not in report
    assert report.count("Could not be read") == 6 and PRICE in report
    assert PRICE in sent and "Mind the {prices}" in sent and "hidden" not in sent
    assert explore(folder)[0] == report  # it does not report on itself


@pytest.mark.parametrize(
    ("lines", "options", "shown"),
    [
        (150, {}, 150),
        (1000, {}, 100),
        (3000, {}, 50),
        (3000, {"preview_lines": 7}, 7),
        (3000, {"preview_kb": 1}, 20),
        (1000, {"max_file_size_bytes": 20_000}, 50),
        (30000, {}, 0),
    ],
)
def test_how_much_is_read_depends_on_size(folder, lines, options, shown):
    put(folder, "a.py", ("@" + "x" * 48 + "\n") * lines)
    assert explore(folder, **options)[1].count("@") == shown


def test_the_command_saves_its_facts_even_if_the_model_fails(cli, folder, tmp_path):
    put(folder, "a.csv", CLEAN)
    ran = cli("--output", tmp_path / "out/r.md", command="explore", script=[http_error(400, "refused")])
    assert ran.code == 1 and PRICE in (tmp_path / "out/r.md").read_text()


def test_the_model_can_only_read_and_the_report_can_be_undone(cli, folder):
    old = put(folder, "notes/exploration_report.md", "old")
    ran = cli(
        "--output",
        old,
        command="explore",
        script=[call("write_to_file", path="a", content=""), say("A summary.")],
    )
    assert ran.code == 0 and "Unknown function" in ran.results[0] and "A summary." in old.read_text()
    assert cli("--undo").code == 0 and old.read_text() == "old"


def test_a_link_cannot_lead_the_report_out_of_the_folder(cli, folder, tmp_path):
    (folder / "notes").symlink_to(tmp_path)
    assert cli(command="explore").code == 2 and not list(tmp_path.glob("*.md"))


def test_without_the_data_extra_the_report_says_how_to_get_it(folder, monkeypatch):
    put(folder, "a.csv", CLEAN)
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    assert "--extra planner-data" in explore(folder)[0]


def test_percentages_keep_their_unit_and_a_cell_may_have_several_lines(tmp_path):
    text = analysis(put(tmp_path, "a.csv", 'a,b\n"1 Main St, Leeds,\nUK",50%\ny,25%\nz,75%\n'))
    assert "3 rows" in text and "| b (%) | Int64 | 0 | 3 | 25 |" in text and "Check" not in text


def test_no_secret_reaches_the_model_or_the_report(folder, tool):
    key = "-----BEGIN PRIVATE KEY-----\nMadeUp1\n-----END PRIVATE KEY-----\n"
    files = {
        "deploy/id_rsa": key,
        "account.json": json.dumps({"private_key": key, "private_key_id": "MadeUp2"}),
        "credentials.json": '{"password": "MadeUp3"}',
        ".env": "DB_PASSWORD=MadeUp*4_",
        "app.py": 'connect("MadeUp*4_")',
        "users.csv": "name,password\nroot,MadeUp*4_\n",
    }
    for name, content in files.items():
        put(folder, name, content)
    report, sent = explore(folder)
    assert "MadeUp" not in report + sent and "connect(" in sent and "| root |" in report
    assert tool("search_files", regex="MadeUp[123]") == "No match."


def test_a_report_that_the_user_edited_is_kept(folder):
    path = folder / "notes/exploration_report.md"
    edited = "My remarks.\n" + explore(folder)[0]
    path.write_text(edited)
    report = explore(folder)[0]
    assert (path.read_text(), path.with_stem("exploration_report_2").read_text()) == (edited, report)
