"""Encodings, headers, footers and directions: a file gives the clean table's task, or a refusal with the cause."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from relax_core.errors import InputError
from relax_producer import read_tasks

CLEAN, NODES = "source,target\nJosé,b\nc,d\n", "id,label\nJosé,x\nd,y\n"
LABELS = {"José": "x", "b": "x", "c": "y", "d": "y"}


@pytest.fixture
def label(relax):
    def run(edges, flags="", nodes=NODES, status=0):
        for path, data in (("edges.txt", edges), ("nodes.csv", nodes)):
            Path(path).write_bytes(data if isinstance(data, bytes) else data.encode())
        return relax("label", "edges.txt", "--nodes", "nodes.csv", *flags.split(), status=status)

    return run


def log(*lines):
    return "".join(line.replace(" ", "\t") + "\n" for line in lines)


ABOVE = ["#set_separator ,", "#path conn", "#fields ts orig port resp", "#types time addr port addr"]
ROWS = ["1.5 José 80 b", "2.5 c 53 d"]
ENDS = "--source-column orig --target-column resp"
FLOWS = "ts,source,target,bytes\n2026-03-01 09:00,José,b,900\n2026-03-01 09:01,c,d,70\n"
READ = {
    "a charset in a cell": ("note,source,target\ncharset=windows-1252,José,b\n,c,d\n", ""),
    "utf-8-sig by name": (CLEAN.encode("utf-8-sig"), "--encoding utf-8-sig"),
    "utf-8 by name, with a mark": (CLEAN.encode("utf-8-sig"), "--encoding utf8"),
    **{f"{name} with no mark": (CLEAN.encode(name), "") for name in ("utf-16-le", "utf-16-be", "utf-32-le")},
    "the start of zlib data": ("x^2,source,target\n1,José,b\n4,c,d\n", ""),
    "a tagged header": (log(*ABOVE, *ROWS), ENDS),
    "a tagged header and a closing line": (log(*ABOVE, *ROWS, "#close 2026-03-02"), ENDS),
    "a tagged header and column numbers": (log(*ABOVE, *ROWS), "--source-column 2 --target-column 4"),
    "a tagged log that is being written": (log(*ABOVE, *ROWS, "3.5 c"), ENDS),
    "two tagged logs joined": (log(*ABOVE, ROWS[0], "#close 1", *ABOVE, ROWS[1]).replace("\n", "\r\n"), ENDS),
    "a tag with a colon": ("#Version: 1.0\n#Fields: n orig resp\n1 José b\n#Date: 2026-03-02 09:00\n2 c d\n", ENDS),
    "a tag in the first cell": ("# Columns: n,source,target\n1,José,b\n2,c,d\n", ""),
    "a mark before the first name": ("#source,target\nJosé,b\nc,d\n", ""),
    "a count above wider rows": ("#edges 2\nJosé b 1\nc d 1\n", ""),
    "closing comments": (FLOWS + "#rows,2\n% done\n//eof\n", ""),
    "a closing note": (FLOWS + "End of report\n", ""),
    "closing notes under a gap": (FLOWS + '\n"Payments, March",,,\nPrinted by Ann,,,\n', ""),
    "a closing count": (FLOWS + "Records:,2\n", ""),
    "a summary under a title": (FLOWS + "Summary\nflows,bytes,packets\n2,970,11\n", ""),
    "a summary as wide as the table": (CLEAN + "Summary\nflows,bytes\n2,970\n", ""),
    "a summary that a spreadsheet has padded": (FLOWS + "Summary,,,\nflows,bytes,packets,\n2,970,11,\n", ""),
    "a summary under a gap": (FLOWS + "\nflows,bytes,packets\n2,970,11\n", ""),
    "a list of totals": (FLOWS + "\nTotals\nflows,2\nbytes,970\n", ""),
}


@pytest.mark.parametrize("case", READ)
def test_it_is_read(label, case):
    assert label(*READ[case]).labels == LABELS


def test_utf_16_by_name_may_have_either_order(label):
    assert label(CLEAN.encode("utf-16-be"), "--encoding utf-16", NODES.encode("utf-16-le")).labels == LABELS


def test_a_footer_that_is_left_out_is_named(label):
    assert "edges.txt, line 4: left out 3 lines under the table" in label(*READ["a summary under a title"]).err


@pytest.mark.parametrize(
    "rest",
    ["\n1,2\n3,4\n", "\ne,f\n1,2\n", "#rust,c\n", "\ne,f,7\nf,g,8\n", "\n\n#go,#rust\n"],
    ids=["numbers after names", "a name and then numbers", "a hashtag", "weights at last", "hashtags after a gap"],
)
def test_rows_that_only_look_like_a_footer_are_kept(label, rest):
    ran = label("source,target,weight\nJosé,b\nc,d\n" + rest)
    assert set(ran.labels) == {*LABELS, *(end for row in rest.split() for end in row.split(",")[:2])}


@pytest.mark.parametrize(
    ("nodes", "flags"),
    [
        ("# known node classes\nJosé x\nd y\n", ""),
        ("#user id,label\nJosé,x\nd,y\n", "--id-column userid"),
        ("id,label,age\nJosé,x,1\nb,,\nd,y,\n7,x,\n", ""),
    ],
    ids=["a sentence is no tagged header", "nor is a name of two words", "an id alone is no title"],
)
def test_node_tables_that_only_look_unusual(label, nodes, flags):
    assert LABELS.items() <= label(CLEAN, flags, nodes).labels.items()


def test_a_last_row_whose_id_starts_with_a_mark_is_kept(label):
    assert label("source,target,note\nJosé,b,hi\nc,d,yo\n#rust,d,\n").labels["#rust"] == "y"
    assert label("source,target\n1,José\n2,d\n#3,d\n").labels["#3"] == "y"
    assert "#go" in label(CLEAN, nodes="id,age,label\nJosé,3,x\nd,4,y\n#go,7,\n").labels


def test_hashtags_are_ids_under_a_header_that_is_a_comment(label):
    for header in ("#source,target", "# Columns: source,target"):
        assert label(f"{header}\nJosé,b\n#rust,d\nc,d\n").labels["#rust"] == "y"
    assert label("#rust,d,\nJosé,b,2\nc,d,1\n", "--no-header").labels["#rust"] == "y"


NUMBERED = "id,label\n1,x\n12,y\n"
REFUSED = {
    "UTF-16 that starts in another script": ("Из,В\nа,б\n".encode("utf-16-le"), "", NODES, "UTF-16 with no byte order"),
    "a year among the names": ("payer,payee,2025\nJosé,b,3\nc,d,4\n", "", NODES, "is 'payer, payee, 2025' a header?"),
    "a number as an end's name": ("user,12\n1,2\n3,12\n", "", NUMBERED, "is 'user, 12' a header?"),
    "a count above numbers": ("#edges 12\n1 2\n3 12\n", "", NUMBERED, "If it is a comment"),
    "two counts above names": ("#nodes 4\n#edges 2\nJosé b\nc d\n", "", NODES, "If it is a comment"),
    "a tagged header that changes": (log(*ABOVE, *ROWS, "#fields ts resp orig"), ENDS, NODES, "line 7 is a header"),
    "a long second table": (FLOWS + "\nhost,flows\n" + "a,1\n" * 100, "", NODES, "line 5: a second table"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_is_refused_with_the_cause(label, case):
    *given, words = REFUSED[case]
    assert words in label(*given, status=2).err


def test_a_first_row_in_doubt_can_be_declared_data(label):
    assert label("#rust 12\n1 2\n", "--no-header", NUMBERED).labels["#rust"] == "y"


def test_a_closing_count_under_numbers_is_no_edge(label):
    assert set(label("1 2\n3 12\n#edges 2\n", "", NUMBERED).labels) == {"1", "2", "3", "12"}


def test_a_table_of_features_needs_no_header(label):
    Path("features.csv").write_text("José,1,-0.17,0.5\nb,1,-0.16,0.4\nc,2,1.2,-0.3\nd,2,1.1,-0.2\n", "utf-8")
    ran = label(CLEAN, "--nodes features.csv --id-column 1")
    assert (ran.labels, "numbers: column 2, column 3, column 4" in ran.err) == (LABELS, True)
    unusual = NODES.replace("id,label", "txId,risk")
    assert label(CLEAN, "--nodes features.csv --id-column 1 --label-column risk", unusual).labels == LABELS


MIXED = {
    "g.graphml": """<graphml><graph edgedefault="undirected"><edge source="2" target="1" directed="true"/>
        <edge source="2" target="3"/><node id="4"><graph edgedefault="directed"><edge source="3" target="4"/></graph>
        </node></graph></graphml>""",
    "g.gexf": """<gexf><graph defaultedgetype="directed"><edges><edge source="2" target="1"/>
        <edge source="3" target="2" type="undirected"/><edge source="3" target="4"/></edges></graph></gexf>""",
    "g.net": "*Vertices 4\n*Arcs\n2 1\n3 4\n*Edges\n2 3\n",
    "g.csv": "Source,Target,Type\n2,1,Directed\n2,3,Undirected\n3,4,Directed\n",
}


@pytest.mark.parametrize("name", MIXED)
def test_each_edge_keeps_its_own_direction(name):
    Path(name).write_text(MIXED[name])
    [task], [undirected] = read_tasks(name), read_tasks(name, undirected=True)
    assert (task.forward.tolist(), task.edges.weight.tolist()) == ([0, 0.5, 1], [1, 1, 1])
    assert (undirected.forward, undirected.digest) == (None, task.digest)


@pytest.fixture
def database():
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        connection.execute("CREATE TABLE payments (payer, payee)")
        connection.executemany("INSERT INTO payments VALUES (?, ?)", [("José", "b"), ("c", "d")])
    Path("nodes.csv").write_text(NODES, "utf-8")
    Path("edges.csv").write_text(CLEAN, "utf-8")


@pytest.mark.parametrize("command", ["label {}", "label edges.csv --nodes {}", "kb pin k --file {}", "opinions {}"])
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("shop.db", "a SQLite database"),
        ("postgresql+psycopg://ann:hunter2@db.invalid/shop", "a database URL"),
        ("jdbc:mysql://db.invalid/shop?password=hunter2&file=a.zip", "a database URL"),
        ("Server=db.invalid;Pwd=hunter2", "connection string"),
        ("https://ann:hunter2@files.invalid/a.csv", "Download"),
    ],
)
def test_a_database_is_refused_by_name_and_no_password_is_shown(relax, database, command, name, words):
    ran = relax(*command.format(name).split(), status=2)
    assert (words in ran.err, "hunter2" in ran.err + ran.out) == (True, False)


def test_a_url_that_was_made_a_path_shows_no_password():
    with pytest.raises(InputError, match=r"^postgresql://\.\.\.: it is a database URL"):
        read_tasks(Path("postgresql://ann:hunter2@db.invalid/shop"))
