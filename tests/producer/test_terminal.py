"""What a terminal shows. A command is held at a step until that has been seen, so nothing here is timed."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from builders import EXAMPLES, classic, overlapping, write
from relax_core.progress.line import text_of
from relax_core.progress.stages import Stage, under_way
from relax_producer.cli.knowledge import kb
from relax_producer.cli.main import main
from servers import BIN

_PATIENCE = 120


def on_a_terminal(*arguments, program=BIN / "relax", **streams):
    ours, theirs = pty.openpty()
    settings = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen([program, *arguments], **{"stdout": theirs, "stderr": theirs} | streams, env=settings)
    os.close(theirs)
    return process, ours


def python_on_a_terminal(code, **streams):
    """Its progress shows with no delay."""
    code = f"from relax_core.progress import line\nline.FIRST_SECONDS = 0\n{code}"
    return on_a_terminal("-c", code, program=sys.executable, stdin=subprocess.PIPE, bufsize=0, **streams)


def read_until(terminal, words=None):
    seen = b""
    with suppress(OSError):
        while not (words and words in seen):
            assert select.select([terminal], [], [], _PATIENCE)[0], seen
            if not (piece := os.read(terminal, 4096)):
                break
            seen += piece
    assert not words or words in seen, seen
    return seen.decode(errors="replace")


def left_on_screen(sent):
    lines = []
    for written in sent.split("\n"):
        lines.append("")
        for part in written.split("\r"):
            lines[-1] = part + lines[-1][len(part) :]
    return "\n".join(map(str.rstrip, lines))


def test_every_command_shows_that_it_is_running_without_rich():
    commands = [name for name in main.commands if name != "kb"] + [f"kb {name}" for name in kb.commands]
    process, terminal = python_on_a_terminal(f"""
import sys
from relax_producer.cli.main import main

for words in map(str.split, {commands}):
    command = main
    for word in words:
        command = command.commands[word]
    command.params, command.callback = [], sys.stdin.readline
    main.main(words, standalone_mode=False)
print("rich" in sys.modules)
""")
    seen = ""
    for name in commands:
        seen += read_until(terminal, f"relax {name} 0:".encode())
        process.stdin.write(b"\n")
    assert (left_on_screen(seen + read_until(terminal)), process.wait()) == ("False\n", 0)


def test_output_and_notes_never_mix_with_the_progress():
    process, terminal = on_a_terminal("label", "-", "--method", "classic", stdin=subprocess.PIPE, bufsize=0)
    seen = read_until(terminal, b" reading 0:")
    process.stdin.write(json.dumps(classic("a=A b=B", "a-c")).encode() + b"\n{\n")
    process.stdin.close()
    left = left_on_screen(seen + read_until(terminal))
    assert (process.wait(), "relax: " in left, "label" in left) == (2, True, True)
    assert " 0:0" not in left


def test_no_progress_is_drawn_over_what_is_being_typed():
    keys, typed = pty.openpty()
    os.write(keys, b"a,b\n")
    code = f"""
import os, time
from relax_core.progress.stages import doing
from relax_producer.files.access.sources import opened

os.dup2({typed}, 0)
with line.shown("starting"), opened("-"):
    doing("typing")
    time.sleep(0.3)
    doing("ending")
"""
    process, terminal = python_on_a_terminal(code, pass_fds=[typed])
    assert ("typing" in read_until(terminal), process.wait()) == (False, 0)


def test_output_needs_no_standard_error(relax):
    relax("label", EXAMPLES / "services.jsonl")
    listed = subprocess.run(["sh", "-c", '"$0" kb list 2>&-', BIN / "relax"], capture_output=True, check=True)
    assert json.loads(listed.stdout)["tasks"] == 3


def test_a_pipe_gets_no_progress():
    code = """
import threading
from relax_core.progress import line

with line.shown("working"):
    print(threading.active_count())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"1\n", b"")


def test_the_warm_up_shows_that_it_is_compiling():
    process, terminal = python_on_a_terminal("""
import sys, types, relax_core
from relax_worker.main import main

relax_core.warm_up = types.SimpleNamespace(warm_up=sys.stdin.readline)
main(["--warm-up"])
""")
    seen = read_until(terminal, b"compiling the solver 0:")
    process.stdin.close()
    assert (left_on_screen(seen + read_until(terminal)), process.wait()) == ("", 0)


def test_the_progress_of_a_server_ends_when_it_serves():
    process, terminal = python_on_a_terminal("from relax_producer.cli.main import main; main(['serve', '--port', '0'])")
    try:
        assert "starting the server" in read_until(terminal, b"Ctrl-C.\r\n")
    finally:
        process.terminate()
    assert "starting" not in read_until(terminal)
    process.wait()


@pytest.mark.parametrize(
    ("stages", "columns", "encoding", "expected"),
    [
        ([Stage("a", 1, 2), Stage("b", 1, 4), Stage("c")], 80, "ascii", "| a: b: c #####............... 25% 1:04"),
        ([Stage("a", 1, 2), Stage("b", 4, 4)], 80, "utf-8", f"⠋ a: b {'━' * 10}{'─' * 10} 50% 1:04"),
        ([Stage("é\x1b[2J\n")], 80, "ascii", "| ??[2J? 1:04"),
        ([Stage("日本語のタスク")], 14, "utf-8", "⠋ 日本語 1:04"),
        ([Stage("a", 1, 2)], 4, "ascii", " ##"),
    ],
)
def test_the_line_fits_the_terminal_and_has_the_innermost_bar(stages, columns, encoding, expected):
    assert text_of(stages, 64.01, columns, encoding) == expected


def test_long_steps_count_their_work(relax, monkeypatch):
    relax("label", EXAMPLES / "services.jsonl")
    reached = {}
    monkeypatch.setattr(Stage, "advance", lambda stage, done, most: reached.update({stage.what: (done, most)}))
    for words, what in [
        ("export services all.zip", "reading stored tasks"),
        ("import all.zip --as copy", "storing tasks"),
        ("check copy", "checking tasks"),
        ("forget copy --before 2999-01-01", "reading stored tasks"),
    ]:
        reached.clear()
        relax("kb", *words.split())
        assert (reached[what], under_way[1:]) == ((3, 3), [])


def test_the_report_names_each_of_its_stages(relax, monkeypatch):
    named, enter = [], Stage.__enter__
    monkeypatch.setattr(Stage, "__enter__", lambda stage: named.append(stage.what) or enter(stage))
    relax("report", write(overlapping(0)))
    stages = ["labelling", "finding reasons", "listing the nodes", "measuring the quality", "writing the page"]
    assert [what for what in named if what in stages] == stages


def test_ctrl_c_stores_no_half_task_and_no_half_file(relax):
    endless = overlapping(1, pool=9000, size=9000, id="endless", options={"method": "classic", "tolerance": 0})
    name = write(overlapping(0), endless)
    process, terminal = on_a_terminal("label", name, "--max-iterations", "100000", "-o", "out.csv")
    read_until(terminal, b"endless")
    read_until(terminal, b"% ")
    process.send_signal(signal.SIGINT)
    assert ("Traceback" in read_until(terminal), process.wait()) == (False, 1)
    assert relax("kb", "list").lines[0]["tasks"] == 1
    assert sorted(path.name for path in Path().iterdir()) == ["relax.db", "tasks.jsonl"]


def test_a_terminal_gets_tables_in_which_text_stays_text():
    data = classic("a=A b=B", kb="k") | {"edges": [{"source": "a", "target": "[red]x[/]\x1b[2J"}]}
    Path("odd.json").write_text(json.dumps(data))
    stream = EXAMPLES / "services.jsonl"
    for arguments, words in [
        (["label", "odd.json"], r"[red]x[/]\x1b[2J"),
        (["label", stream], "from 2 past tasks"),
        (["kb", "show", "services", "ledger"], "payments 3"),
        (["explain", stream, "ledger"], "borrowed"),
        (["evaluate", write(*map(overlapping, range(3)))], "auto without memory"),
    ]:
        process, terminal = on_a_terminal(*arguments)
        assert words in read_until(terminal)
        assert process.wait() == 0
