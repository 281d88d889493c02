import json
import runpy
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from builders import EXAMPLES, ROOT, write

TEAMS = {
    "payments": "checkout invoices ledger refunds",
    "search": "query indexer ranking suggest",
    "accounts": "login profiles sessions tokens",
}
OWNER = {service: team for team, services in TEAMS.items() for service in services.split()}


def test_memory_labels_the_seven_services_that_wednesday_alone_cannot(relax):
    remembered = relax("label", EXAMPLES / "services.jsonl").labels
    assert remembered == {service: OWNER[service] for service in remembered}
    wednesday = json.loads((EXAMPLES / "services.jsonl").read_text().splitlines()[-1])
    assert list(relax("label", write(wednesday), "--kb", "empty").labels.values()).count(None) == 7


def test_the_first_command_prints_a_short_result_and_what_to_try_next(capsys):
    runpy.run_path(str(EXAMPLES / "first_run.py"))["main"]()
    said = capsys.readouterr().out
    assert "payments  checkout, invoices" in said
    assert (said.count("*"), "relax serve" in said, len(said.splitlines()) < 20) == (7 + 1, True, True)


@pytest.mark.parametrize("python_will_not", [True, False])
def test_the_install_writes_byte_code_only_if_python_will_not(monkeypatch, python_will_not):
    for name in (".venv/bin/pip", ".venv/lib/used.py", ".venv/lib/tests/idle.py", "worker/own.py", "pyproject.toml"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path(".venv/bin/python").symlink_to(Path(sys.executable).resolve())
    install = runpy.run_path(shutil.copy(ROOT / "bootstrap.py", "."))["install"]
    install.__globals__["pip"] = lambda: nullcontext(["true"])
    monkeypatch.setattr(sys, "dont_write_bytecode", python_will_not)
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    install(".")
    assert sorted(path.name.split(".")[0] for path in Path().rglob("*.pyc")) == ["own", "used"] * python_will_not


def loaded_by(code):
    report = "import sys; print(*{name.split('.')[0] for name in sys.modules})"
    return set(subprocess.check_output([sys.executable, "-c", f"{code}; {report}"], text=True).split())


def test_each_package_keeps_to_its_own():
    assert not loaded_by("import relax_core.run, relax_core.stores.redis") & {
        "celery",
        "relax_producer",
        "relax_worker",
    }
    assert not loaded_by("from relax_producer import Client") & {"relax_worker", "numba"}
    assert not loaded_by("import relax_producer.cli.main") & {"numpy", "pydantic", "rich"}


def test_look_ups_load_neither_numba_nor_the_solver(relax):
    relax("label", EXAMPLES / "services.jsonl")
    looks = ["get services login", "list", "log services", "models services", "labels services"]
    code = f"""
import sys
from relax_producer.cli.main import main

for look in {looks}:
    main.main(["kb", *look.split()], standalone_mode=False)
print(*sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert '{"id":"login","seen":true,"label":"accounts"' in said
    assert not set(said.split()) & {"numba", "scipy", "asyncio", "relax_core.learn.views"}
