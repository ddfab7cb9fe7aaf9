import json
import subprocess
import sys

import pytest

from scoretrail.api.cli.main import run
from support import book
from support.tools import real_data


@pytest.mark.real_parts
def test_import_export_and_import_again(home, cli, tmp_path):
    rows = book.loans(30)
    rows[0] |= {"housing": "=HYPERLINK(1)", "income": "-5"}
    tape = book.write(tmp_path / "tape.csv", rows)
    said = cli(home, "import", tape, "--portfolio", "p", *book.FLAGS, text=True)
    assert "30 received = 30 registered + 0 duplicates + 0 amended + 0 rejected" in said
    export = cli(home, "export", "p", "--out", "out.csv")
    first = book.read(tmp_path / "out.csv")[0]
    assert (first["housing"], first["income"]) == ("'=HYPERLINK(1)", "-5")
    assert cli(home, "import", "out.csv", "--portfolio", "p")["duplicates"] == 30
    uid = cli(home, "record", "p", "--key", "L000003")["uid"]
    lineage = cli(home, "lineage", uid[:8])
    assert lineage["exports"] == [export["export_id"]]
    assert lineage["nodes"][-1]["facts"]["by"].startswith("local:")


def test_an_invalid_row_exits_2_and_can_be_set_aside(home, cli, tmp_path):
    rows = book.loans(40)
    rows[4]["income"] = "plenty"
    arguments = ["import", book.write(tmp_path / "tape.csv", rows), "--portfolio", "p", *book.FLAGS]
    [problem] = cli(home, *arguments, code=2)["problems"]
    assert (problem["row"], problem["column"], problem["value"]) == (6, "income", "plenty")
    for name in ("tape.rejected.csv", "tape.rejected-2.csv"):
        assert cli(home, *arguments, "--skip-invalid")["rejects_file"] == name
        assert [row["loan_id"] for row in book.read(tmp_path / name)] == ["L000004"]
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(",plenty,", ",100,"))
    assert cli(home, "import", name, "--portfolio", "p")["registered"] == 1


def test_the_schema_can_be_printed_edited_and_passed_back(trained, cli, tmp_path):
    cli(trained.home, "portfolios", "schema", "loans", "--out", "schema.json")
    schema = json.loads((tmp_path / "schema.json").read_text())
    schema["columns"][1]["maximum"] = "1000000"
    (tmp_path / "schema.json").write_text(json.dumps(schema), "utf-8-sig")
    revised = cli(trained.home, "portfolios", "revise", "loans", "--schema", "schema.json")
    assert revised["schema_version"] == 2
    tape = book.write(tmp_path / "t.csv", [book.loans(1, start=900)[0] | {"income": "2000000"}])
    assert "1000000" in cli(trained.home, "import", tape, "--portfolio", "loans", code=2)["error"]


def test_train_predict_report_and_audit(trained, cli, tmp_path):
    home = trained.home
    model = cli(home, "train", "loans", "--recipe", "scorecard", "--effort", "quick")
    assert model["rows"] == 600
    assert model["metrics"] == cli(home, "models", "show", trained.model_id)["metrics"]
    tape = book.write(tmp_path / "new.csv", book.loans(50, seed=1)[::-1])
    assert cli(home, "predict", model["model_id"][:6], tape, "--out", "pd.csv")["rows"] == 50
    scored = book.read(tmp_path / "pd.csv")
    assert [row["loan_id"] for row in scored] == [row["loan_id"] for row in book.read(tape)]
    assert all(0 < float(row["pd"]) < 1 for row in scored)
    assert cli(home, "report", model["model_id"], "--out", "r.html")["metrics"] == model["metrics"]
    assert model["snapshot_id"] in (tmp_path / "r.html").read_text()
    assert cli(home, "audit", model["model_id"])["verdict"] == "verified"
    book.sql(home, "DELETE FROM records WHERE position = 3")
    assert cli(home, "audit", code=1)["findings"][0]["code"] == "record-missing"
    assert cli(home, "train", "loans", code=1)["findings"][0]["code"] == "record-missing"


def test_settings_come_from_a_toml_file(trained, cli, tmp_path):
    (tmp_path / "s.toml").write_text("no_such_setting = 3")
    refusal = cli(trained.home, "train", "loans", "--settings", "s.toml", code=2)
    assert "no_such_setting" in refusal["error"]


def test_every_listing_prints_for_people(trained, cli):
    home, model = trained.home, trained.model_id
    run_id = cli(home, "models", "show", model)["run_id"]
    cli(home, "erase", "loans", "--key", "L000001", "--key", "L000002")
    cli(home, "users", "add", "[bold]audit", "--role", "auditor")
    for arguments, expected in {
        ("portfolios", "list"): "598",
        ("portfolios", "show", "loans"): "protected",
        ("runs", "list"): model[:12],
        ("runs", "show", run_id): "scikit-learn",
        ("jobs", "list"): "finished",
        ("models", "list"): "scorecard",
        ("models", "show", model): "debt_ratio",
        ("record", "loans", "--key", "L000001"): "Erased by",
        ("record", "loans", "--key", "L000005"): "debt_ratio",
        ("lineage", model): "400 records",
        ("impact", "loans"): model[:12],
        ("audit",): "erased 2",
        ("users", "list"): "[bold]audit",
        ("relay",): "Sent 0",
    }.items():
        assert expected in cli(home, *arguments, text=True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["import", "absent.csv", "--portfolio", "p"], "absent.csv cannot be read"),
        (["import", "absent.csv"], "--portfolio"),
        (["train", "lons"], "There are: 'loans'"),
        (["train", "loans", "--recipe", "magic"], "no recipe 'magic'"),
        (["train", "loans", "--as-of", "last week"], "2026-03-31"),
        (["audit", "abcdef"], "abcdef"),
        (["lineage", "xyz"], "not an ID"),
        (["export", "loans", "--out", "no/such/folder.csv"], "cannot be written"),
        (["export", "loans", "--out", "."], "not a regular file"),
        (["users", "add", "local:x", "--role", "admin"], "command line"),
    ],
)
def test_bad_input_exits_2_with_its_cause(trained, cli, arguments, cause):
    head = trained.home.chain.head()
    assert cause in cli(trained.home, *arguments, code=2)["error"]
    assert trained.home.chain.head() == head


def test_a_failed_prediction_leaves_the_old_file_and_never_replaces_its_input(
    trained, cli, tmp_path
):
    tape = book.write(tmp_path / "in.csv", [trained.loans[0] | {"income": "plenty"}])
    (tmp_path / "pd.csv").write_bytes(earlier := b"row,pd\r\n2,0.5\r\n")
    assert (
        "plenty"
        in cli(trained.home, "predict", trained.model_id, tape, "--out", "pd.csv", code=2)["error"]
    )
    assert (
        "also the input"
        in cli(trained.home, "predict", trained.model_id, tape, "--out", tape, code=2)["error"]
    )
    assert (tmp_path / "pd.csv").read_bytes() == earlier


def test_the_home_comes_from_the_environment_or_either_side_of_the_command(
    trained, monkeypatch, capsys
):
    monkeypatch.setenv("SCORETRAIL_HOME", str(trained.home.path))
    assert run(["--json", "portfolios", "list"]) == 0
    assert json.loads(capsys.readouterr().out)["portfolios"][0]["name"] == "loans"
    assert run(["--home", str(trained.home.path / "other"), "portfolios", "list", "--json"]) == 3
    assert "other. Is that the home?" in json.loads(capsys.readouterr().out)["error"]


@pytest.mark.parametrize(
    ("command", "heavy"),
    [("--help", "pydantic sqlalchemy web3 rich"), ("audit", "sklearn lightgbm skops scipy.stats")],
)
def test_help_and_audit_import_nothing_heavy(trained, command, heavy):
    script = (
        "import sys; from scoretrail.api.cli.main import run;"
        f"code = run([{command!r}, '--home', {str(trained.home.path)!r}]);"
        f"print(code, [name for name in {heavy.split()} if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 []"


def test_deciding_one_applicant_imports_no_learner_and_no_client_of_a_node(live):
    [applicant], heavy = book.loans(1, start=90_000), "pandas scipy lightgbm web3 py_ecc fastapi"
    words = ["decide", "loans", "--home", str(live.home.path)]
    words += [f"--value={name}={value}" for name, value in applicant.items()]
    script = (
        f"import sys; from scoretrail.api.cli.main import run; code = run({words});"
        f"print(code, [name for name in {heavy.split()} if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "0 []"


def test_the_demo_writes_three_tables_and_replaces_only_its_own(home, cli, tmp_path):
    (own := tmp_path / "performance.csv").write_text("loan_id,month,dpd,balance\n7,2024-01,0,9\n")
    assert "not replaced" in cli(home, "demo", "--tables", tmp_path, code=2)["error"]
    assert not (tmp_path / "loans.csv").exists()
    own.unlink()
    for _ in range(2):
        written = cli(home, "demo", "--tables", tmp_path)["files"]
    assert written == [
        str(tmp_path / f"{n}.csv") for n in ("loans", "earlier_loans", "performance")
    ]
    assert len((tmp_path / "loans.csv").read_text().splitlines()) == 2001


def test_the_demo_leaves_the_users_home_alone(home, cli, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = cli(home, "demo")
    assert (result["registered"], result["duplicates"]) == (1000, 1000)
    assert result["metrics"]["auc"] > 0.7
    assert (result["decision"]["decision"], len(result["decision"]["reasons"])) == ("decline", 4)
    assert (result["audit"]["verdict"], result["audit"]["checked"]["rescored"]) == ("verified", 1)
    assert result["tampered_audit"]["findings"][0]["code"] == "record-altered"
    assert cli(home, "portfolios", "list") == {"portfolios": []}


def test_a_workbook_of_the_same_loans_is_all_duplicates(home, cli):
    flags = ["--portfolio", "taiwan", "--key", "ID", "--bad", "1", "--target"]
    first = cli(home, "import", real_data("taiwan.csv"), *flags, "default_payment_next_month")
    assert (first["registered"], first["bad"]) == (30_000, 6636)
    second = cli(home, "import", real_data("taiwan.xlsx"), *flags, "default payment next month")
    assert second["duplicates"] == 30_000


def test_a_portfolio_remembers_its_encoding_and_names_new_labels(home, cli, tmp_path):
    def imported(text, encoding, *options, code=0):
        (tmp_path / "tape.csv").write_bytes(f"loan_id;town;status\n{text}".encode(encoding))
        return cli(home, "import", "tape.csv", "--portfolio", "loans", *options, code=code)

    first = "1;Łódź;default\n2;Gdańsk;repaid\n"
    assert "--encoding cp1250" in imported(first, "cp1250", *book.FLAGS, code=2)["error"]
    imported(first, "cp1250", *book.FLAGS, "--encoding", "windows-1250")
    later = first + "3;Łódź;Late\n4;Łódź;late\n"
    assert imported(later, "cp1250")["new_labels"] == {"late": 2}
    assert imported(later, "utf-8")["duplicates"] == 4
    (tmp_path / "names.txt").write_text("loan_id\ntown\nstatus\n")
    (tmp_path / "bare.txt").write_bytes(later.encode("cp1250"))
    options = ("--portfolio", "loans", "--columns", "names.txt")
    assert cli(home, "import", "bare.txt", *options)["duplicates"] == 4
