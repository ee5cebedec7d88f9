import pytest

pytest.importorskip("clevercsv")

from extensions.common.tables import TableError, read_table

from helpers import put

CLEAN = "id,city,note\n007,Köln,O'Brien\n010,Paris,C:\\x\\\n"
HEADER, ROWS = ["id", "city", "note"], [["007", "Köln", "O'Brien"], ["010", "Paris", "C:\\x\\"]]
SEMICOLONS = CLEAN.replace(",", ";")
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "bars": CLEAN.replace(",", "|"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", ", "),
    "padded title": "Orders 2026;;\n;;\n" + SEMICOLONS,
    "bare title": "Orders, March\n\n" + SEMICOLONS,
    "two titles": "Orders\nExported:,2026-01-02\n" + CLEAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "hint for Excel": "sep=;\n" + SEMICOLONS,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    table = read_table(put(tmp_path, "t.csv", SAVED[form]))
    assert (table.header, table.rows, table.doubts) == (HEADER, ROWS, [])


def test_an_encoding_is_not_guessed(tmp_path):
    text = "id,name\n" + "1,a plain name\n" * 3000 + "2,José Muñoz\n"
    assert read_table(put(tmp_path, "t.csv", text.encode())).rows[-1] == ["2", "José Muñoz"]
    with pytest.raises(TableError, match=r"line 3002 .*CSV UTF-8"):
        read_table(put(tmp_path, "t.csv", text.encode("cp1252")))


def test_rows_know_their_lines_and_short_ones_are_filled(tmp_path):
    table = read_table(put(tmp_path, "t.csv", 'Title\na,b\n"x\ny","1,""2"""\n\nz\n'))
    assert (table.title, table.rows, table.lines) == (["Title"], [["x\ny", '1,"2"'], ["z", ""]], [3, 6])


@pytest.mark.parametrize("above", ["", "Guests\n\n"])
def test_one_column_is_not_split(tmp_path, above):
    table = read_table(put(tmp_path, "t.csv", f"{above}name\nAda Lovelace\nhttp://a.example/b\n"))
    assert (table.header, table.rows) == (["name"], [["Ada Lovelace"], ["http://a.example/b"]])


def test_expected_names_find_a_header_under_a_title_as_wide_as_itself(tmp_path):
    table = read_table(put(tmp_path, "t.csv", "Guests,March\nName,City\nAda,Rome\n"), ["name", "CITY"])
    assert (table.header, table.rows, table.doubts) == (["Name", "City"], [["Ada", "Rome"]], [])


@pytest.mark.parametrize(
    ("text", "header", "doubt"),
    [
        ("1,2\n3,4\n", ["1", "2"], '"1" looks like data'),
        ("Shop,North\n\nid,n\n1,2\n", ["id", "n"], "a line above it could be one too"),
        ("a,a\nx,y\n", ["a", "a_2"], 'Two columns are named "a"'),
        ("a,b\nx,y\nx,y\nx,y,z\n", ["a", "b", "column_3"], 'Line 4 has "z"'),
        ("a,b,\n1,x,3\n4,y,6\n", ["a", "b", "column_3"], 'Line 2 has "3"'),
        ("price\n1,5\n2,5\n", ["price", "column_2"], 'Line 2 has "5"'),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, text, header, doubt):
    table = read_table(put(tmp_path, "t.csv", text))
    assert table.header == header
    assert doubt in " ".join(table.doubts)


ORDERS = "item,city,kg,price\nBolt,Rome,2,1.50\nNut,Oslo,3,2.25\n"
RECORDS = [["Bolt", "Rome", "2", "1.50"], ["Nut", "Oslo", "3", "2.25"]]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (ORDERS + "Total,,5,3.75\n", [4]),
        (ORDERS + "\n,GRAND TOTAL:,,$9\n", [5]),
        (ORDERS + 'Summe,-,5,"3,75"\n', [4]),
        (ORDERS + ",,5,3.75\n", [4]),
        (ORDERS + "Parts Total,,5,\nAverage,,2.5,\nTotal (2 items),,5,3.75\n", [4, 5, 6]),
        (ORDERS.replace("Nut", "Subtotal,,2,1.50\nNut"), [3]),
        (ORDERS.replace("Bolt", ",,kg,€\nBolt"), [2]),
        (ORDERS.replace("Bolt", "Units,-,[t],each\nBolt") + "Total,,5,\n", [2, 5]),
        (ORDERS.replace("Bolt", ",,-,-\nBolt"), [2]),
        (ORDERS + "```\n", [4]),
        (f"Here it is:\n```csv\n{ORDERS}```\nAnything else?\n", [2, 6]),
        (ORDERS.replace(",", "|").replace("Bolt", "---|:---|---:|---\nBolt"), [2]),
    ],
)
def test_a_line_that_is_not_a_record_is_left_out_and_named(tmp_path, text, lines):
    table = read_table(put(tmp_path, "t.csv", text))
    assert (table.rows, table.doubts, table.unsure_lines) == (RECORDS, [], [])
    assert [int(notice.split()[1]) for notice in table.left_out if notice.startswith("Line")] == lines
    assert [text.splitlines()[line - 1][:3] for line in table.lines] == ["Bol", "Nut"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("firm,staff\nShell,90\nTotal,100\nEni,30\n", 3),
        (ORDERS + "Total,Paris,7,1\n", 4),
        (ORDERS + "Yhteensä,,5,3.75\n", 4),
        (ORDERS.replace("Bolt", ",,stone,each\nBolt"), 2),
    ],
)
def test_a_row_that_may_be_a_record_is_kept_and_named(tmp_path, text, line):
    table = read_table(put(tmp_path, "t.csv", text))
    assert (len(table.rows), table.left_out, table.unsure_lines) == (3, [], [line])
    assert table.doubts[0].startswith(f"Line {line} ")


@pytest.mark.parametrize(
    "text",
    [
        "id,n\n1,1\n2,2\n3,3\n",
        "id,note\n1,a\n2,b\n3,\n",
        "name,n\nx,1\ny,2\nz,3\n",
        "name,n,note\nx,1,a\ny,2,b\nz,3,\n",
        "film,year\nUp,2009\nHer,2013\nTotal Recall,1990\n",
        "firm,city,staff\nShell,London,90\nTotal,Paris,100\nEni,Rome,30\n",
        "size,price\nm,-\nl,4\ns,5\n",
        'name,code\na,"```\nx\n```"\nb,y\nc,z\n',
    ],
)
def test_records_that_look_a_little_like_totals_or_units_are_records(tmp_path, text):
    table = read_table(put(tmp_path, "t.csv", text))
    assert (len(table.rows), table.left_out, table.doubts) == (3, [], [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (",,\n\n", "is empty"),
        ('a,b\n1,"x\n2,y\n', "line 2"),
        (bytes(range(256)), "not text"),
    ],
)
def test_what_is_no_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(TableError, match=cause):
        read_table(put(tmp_path, "t.csv", content))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TableError, match=r"Cannot read t\.csv"):
        read_table(tmp_path / "t.csv")


@pytest.mark.parametrize("row", ["North,Subtotal,30,3", "All regions,,30,3"])
def test_a_row_that_adds_up_the_others_is_not_taken_in_silence(tmp_path, row):
    table = read_table(put(tmp_path, "t.csv", f"region,shop,sales,staff\nNorth,,10,1\nNorth,,20,2\n{row}\n"))
    assert table.unsure_lines == [4]
