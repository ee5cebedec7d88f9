"""JSON into DuckDB and out again, and what SQL may do in between."""

import csv
import io
import json
import sys
import threading
from contextlib import closing

import api_agent.api_helpers  # noqa: F401  (skips without the extra)
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extensions.api_agent.options import Options
from extensions.api_agent.sql import views
from extensions.api_agent.sql.database import Processes
from extensions.api_agent.sql.sql_text import render_sql
from extensions.api_agent.sql.tables import RESULT, Layout, Tables
from functions.errors import ToolError


@pytest.fixture(scope="module")
def tables():
    with closing(Processes(Options())) as processes, closing(Tables(processes, threading.Event())) as opened:
        yield opened


def load(tables, *pages, rows=None):
    tables.sources.clear()
    for page in pages:
        tables.add("t", [page if isinstance(page, bytes) else json.dumps(page).encode()], Layout(rows), True)
    return views.as_json(tables, "t", 32_000)["rows"]


def query(tables, sql):
    tables.query(sql)
    return views.as_json(tables, RESULT, 32_000)["rows"]


@pytest.mark.parametrize(
    "rows",
    [
        [{"id": 2**53 + 1}, {"id": -(2**63)}, {"id": 2**64 - 1}],
        [{"id": 10**30 + 1}, {"id": 1}],
        [{"id": 10**50 + 1}],
        [{"n": 2**53 + 1}, {"n": 0.5}],
        [{"deep": {"ids": [10**25 + 1, 2]}, "price": 0.1}],
        [{"v": "01-02-03", "at": "2024-01-02T03:04:05.123456789+02:00", "t": "12:30", "zip": "007"}],
        [{"u": "550E8400-E29B-41D4-A716-446655440000"}],
        [{"a": 1}, {"a": "one"}, {"a": [1]}, {"a": {"b": None}}],
        [{"none": None, "empty": [], "bare": {}}],
        [{'it\'s "odd"': {"a.b": 1, "select": "é😀"}, "value": 2, "page": 3, "json": 4, "line": 5}],
    ],
)
def test_values_come_back_as_they_went_in(tables, rows):
    assert load(tables, rows) == rows


def test_large_integers_are_exact_in_arithmetic(tables):
    load(tables, [{"n": 10**30 + 1}, {"n": 2**53 + 1}])
    assert query(tables, "SELECT sum(n) AS n FROM t") == [{"n": 10**30 + 2**53 + 2}]


@pytest.mark.parametrize(
    ("numbers", "total"),
    [
        ("0.1 0.2", 0.3),
        ("19.99 " * 1000, 19990),
        ("98765432.123456789 0.000000001", "98765432.12345679"),
        ("98765432.123456789 1", "98765433.123456789"),
        ("1e-7 2.5E3", 2500.0000001),
        ("12345678901234567890.12 0.01", "12345678901234567890.13"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("around", [b"[%b]", b'{"items": [%b]}\n{"items": []}'])
def test_decimals_are_exact_in_arithmetic(tables, numbers, total, around):
    load(tables, around % ",".join(f'{{"o": {{"n": [{n}]}}}}' for n in numbers.split()).encode())
    assert str(query(tables, "SELECT sum(o.n[1]) AS n FROM t")[0]["n"]).removesuffix(".0") == str(total)


def test_decimals_keep_their_digits_in_any_column_and_in_csv(tables):
    long = "0." + "123456789" * 5
    load(tables, f'[{{"a": {long}, "b": 98765432.123456789, "c": 0.01}}, {{"b": "x", "c": 0.02}}]'.encode())
    assert views.as_csv(tables, "t")[0].split()[1] == f"{long},98765432.123456789,0.01"
    assert query(tables, "SELECT median(c) AS m FROM t") == [{"m": 0.015}]


def test_doubles_can_still_be_multiplied(tables):
    load(tables, [{"x": 1e6 / 3}, {"x": 0.1 + 0.2}])
    assert query(tables, "SELECT max(x * x * x) AS n FROM t") == [{"n": pytest.approx(1e18 / 27)}]


def test_a_field_or_fraction_in_the_last_of_many_rows_is_kept(tables):
    load(tables, [{"n": 1}] * 30_000 + [{"n": 0.5, "late": {"x": 1}}])
    assert query(tables, "SELECT sum(n) AS n, max(late.x) AS x FROM t") == [{"n": 30_000.5, "x": 1}]


@pytest.mark.parametrize(
    ("page", "rows"),
    [
        ([1, 2], [{"value": 1}, {"value": 2}]),
        ([], []),
        ({"data": [], "total": 0}, []),
        ({"a": 1}, [{"a": 1}]),
        ({"total": 1, "things": [{"a": 1}]}, [{"a": 1}]),
        ({"links": [{"rel": "self"}], "features": [{"a": 1}]}, [{"a": 1}]),
        ({"data": {"repository": {"issues": {"nodes": [{"a": 1}]}}}}, [{"a": 1}]),
        ({"data": {"id": 1, "a": 2}}, [{"id": 1, "a": 2}]),
        ({"id": 7, "items": [{"a": 1}]}, [{"id": 7, "items": [{"a": 1}]}]),
        ([{"e": 1, "E": 2}, {"E": 3}], [{"e": 1, "E_2": 2}, {"e": None, "E_2": 3}]),
        (b'[{"a": "\\ud83d"}]', [{"a": "\\ud83d"}]),
        (b'[{"a": NaN}]', [{"a": "NaN"}]),
        (b'{"a": 1}\n{"a": 2}\n', [{"a": 1}, {"a": 2}]),
        (b"pong", [{"text": "pong"}]),
    ],
)
def test_where_the_rows_are(tables, page, rows):
    assert load(tables, page) == rows


def test_pages_go_into_one_table_and_their_envelopes_into_another(tables):
    pages = [{"items": [{"n": 1, "x": None}], "next": "b"}, {"items": [{"n": 2.5, "x": {"y": 1}}]}]
    assert load(tables, *pages, {"items": []}) == [{"n": 1, "x": None}, {"n": 2.5, "x": {"y": 1}}]
    assert query(tables, "FROM t_rest") == [{"next": "b"}, {"next": None}, {"next": None}]
    assert load(tables, [], [{"a": 1}], [{"b": 2}]) == [{"a": 1, "b": None}, {"a": None, "b": 2}]
    assert len(load(tables, *([{f"k{n}": n}] for n in range(40)))[0]) == 40


def test_responses_that_make_no_table_say_why(tables):
    with pytest.raises(ToolError, match="not valid JSON"):
        load(tables, b'{"a": ')
    with pytest.raises(ToolError, match=r'nothing at rows="nope".*items'):
        load(tables, {"items": [1]}, rows=["nope"])
    with pytest.raises(ToolError, match="table of its own"):
        load(tables, [1], {"a": 1})


def test_the_model_gets_whole_rows_and_a_count_of_the_rest(tables):
    rows = [{"n": n, "text": "é" * 90} for n in range(5000)]
    load(tables, rows)
    view = views.for_model(tables, "t", 32_000)
    heading, columns, *shown, notice = view.splitlines()
    assert 31_000 < len(view) <= 32_000
    assert (heading, columns) == ("Table t: 5,000 rows.", "Columns: n BIGINT, text VARCHAR")
    assert list(map(json.loads, shown)) == rows[: len(shown)]
    assert notice.startswith(f"[{5000 - len(shown):,} rows left out.")


def test_a_large_single_object_gives_its_shape(tables):
    load(tables, {"id": 1, "report": {"text": "x" * 100_000, "pages": [1, 2]}})
    view = views.for_model(tables, "t", 32_000)
    assert 'report STRUCT("text" VARCHAR, "pages" BIGINT[])' in view
    assert "too large to show" in view and "xxx" not in view
    assert query(tables, "SELECT report.pages FROM t") == [{"pages": [1, 2]}]


def test_csv_keeps_values_exact_and_formulas_as_text(tables):
    load(tables, [{"=h": "=1+1", "n": -(2**60), "s": 'a,"b"\nc', "neg": "-5", "o": {"k": [1.5]}, "no": None}])
    text, left_out = views.as_csv(tables, "t")
    assert left_out == 0
    assert list(csv.reader(io.StringIO(text))) == [
        ["'=h", "n", "s", "neg", "o", "no"],
        ["'=1+1", str(-(2**60)), 'a,"b"\nc', "-5", '{"k": [1.5]}', ""],
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT n FROM t ORDER BY n DESC LIMIT 1; -- the largest",
        "-- the largest\nWITH m AS (SELECT max(n) AS n FROM t) FROM m;",
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 2) FROM r WHERE n = 2",
        "SELECT list_transform([1], lambda x: x + 1)[1] AS n FROM unnest([';']), range(1)",
        "SELECT count(*) + 1 AS n FROM (DESCRIBE t)",
        'SELECT "1" + "2" AS n FROM (PIVOT t ON n IN (1, 2) USING count(*))',
        "SELECT hour('2024-01-02T04:00:00+02:00'::TIMESTAMPTZ) AS n",
    ],
)
def test_sql_that_reads(tables, sql):
    load(tables, [{"n": 1}, {"n": 2}])
    assert query(tables, sql) == [{"n": 2}]


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE t",
        "SELECT 1; DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING *) FROM gone",
        "EXPLAIN ANALYZE DELETE FROM t",
        "SELECT 1); DROP TABLE t; SELECT (1",
        "SET enable_external_access = true",
        "LOAD httpfs",
        "COPY t TO '{folder}/out.csv'",
        "ATTACH '{folder}/out.db'",
        "FROM '{folder}/private.csv'",
        "FROM read_text('{folder}/private.csv')",
        "SELECT (FROM glob('{folder}/*'))",
        "FROM query('FROM duckdb_settings()')",
        "FROM '{url}/rows.json'",
        "FROM read_json('{url}/rows.json')",
    ],
)
def test_sql_changes_nothing_and_reaches_nothing(tables, tmp_path, site, sql):
    (tmp_path / "private.csv").write_text("word\nconfidential\n")
    load(tables, [{"n": 1}])
    with pytest.raises(ToolError) as raised:
        tables.query(sql.format(folder=tmp_path, url=site.url))
    assert "confidential" not in str(raised.value)
    assert query(tables, "FROM t") == [{"n": 1}]
    assert [file.name for file in tmp_path.iterdir()] == ["private.csv"]
    assert site.seen == []


ENDLESS = "SELECT max(hash(range)) FROM range(1000000000000)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "sql", "limit"),
    [
        (Options(sql_timeout=3), ENDLESS, "3 s"),
        (Options(sql_memory_mb=500), "SELECT length(repeat('x', 900000000 + n)) FROM t", "500 MB"),
    ],
)
def test_limits_stop_sql_and_the_tables_survive(options, sql, limit):
    if "MB" in limit and sys.platform != "linux":
        pytest.skip("another platform's test")
    with closing(Processes(options)) as processes, closing(Tables(processes, threading.Event())) as tables:
        load(tables, [{"n": 1}])
        with pytest.raises(ToolError, match=f"limit of {limit}"):
            tables.query(sql)
        assert query(tables, "FROM t") == [{"n": 1}]


@pytest.mark.slow
def test_a_cancel_stops_sql_and_a_reused_process_is_empty():
    cancel = threading.Event()
    with closing(Processes(Options(sql_timeout=600))) as processes:
        with closing(Tables(processes, cancel)) as first:
            load(first, [{"n": 1}])
        with closing(Tables(processes, cancel)) as second:
            with pytest.raises(ToolError, match="t does not exist"):
                second.query("FROM t")
            threading.Timer(0.3, cancel.set).start()
            with pytest.raises(ToolError, match="Cancelled"):
                second.query(ENDLESS)


@pytest.mark.slow
@settings(max_examples=60)
@given(st.text("'\"\\;-/*$ \n{}vé\u00a0\u2019%") | st.sampled_from(["' OR 1=1 --", "{{v}}"]), st.integers())
def test_any_value_stays_a_value_in_sql(tables, text, number):
    tables.sources.clear()
    template = "SELECT {{v}} AS a, 'it''s {{ v }}!' AS b, 0-{{n}} AS c, {{list}} AS d"
    sql = render_sql(template, {"v": text, "n": number % 10**30 - 10**29, "list": [text]})
    assert query(tables, sql) == [
        {"a": text, "b": f"it's {text}!", "c": 10**29 - number % 10**30, "d": [text]}
    ]


@pytest.mark.parametrize(
    "template", ['SELECT "{{v}}"', "SELECT E'{{v}}'", "SELECT $${{v}}$$", "SELECT 1 -- {{v}}"]
)
def test_a_parameter_cannot_stand_where_escaping_would_not_hold(template):
    with pytest.raises(ToolError, match="only for a value"):
        render_sql(template, {"v": "x"})
