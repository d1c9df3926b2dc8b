"""The service gives the scores of `run --predict`, and keeps giving them as files change."""

import json
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import serving
from released import freeze
from serving import partners, run_of, services, until, write

import secure_vfl
from secure_vfl import DataError, PartnerError, SettingsError
from secure_vfl.crypto import oprf
from secure_vfl.protocols.sealed.serving import Answer
from secure_vfl.service import partner, usage
from secure_vfl.service.partner import Partner


def whole_model(folder="whole"):
    Path(folder).mkdir()
    for path in Path("f").glob("*/*.model.json"):
        shutil.copy(path, folder)
    return secure_vfl.load_model(folder)


def predicted(*options):
    with ThreadPoolExecutor(3) as pool:
        words = [["run", str(x), "--predict", "--wait", "60"] for x in sorted(Path("f").iterdir())]
        words[0] += options
        assert not any(pool.map(freeze.run, words))
    return pd.read_csv("f/bank/predictions.csv")


def record(role):
    return json.loads(Path(f"f/{role}/service-record.json").read_text())


@pytest.mark.parametrize(
    ("model", "classes", "names", "options"),
    [
        ("logistic", 2, ["shop"], ["--scheme", "lattice", "--bins", 4]),
        ("logistic", 3, ["shop", "telco"], ["--first-partner", "telco"]),
        ("ridge", 2, ["shop", "telco"], ["--score-step", 0.1, "--release-coefficients"]),
        ("poisson", 2, ["telco"], ["--score-step", 0]),
    ],
)
def test_a_file_the_service_and_the_whole_model_agree(cli, model, classes, names, options):
    found = serving.tables(model, classes=classes)
    found = serving.trained({x: found[x] for x in ("bank", *names)}, *options, model=model)
    for name in names:
        cli.ok("run", f"f/{name}", "--approve", "--accept-exposed-records")
    from_file = predicted("--score-unmatched", "--explain")
    with services(names, score_unmatched=True) as bank:
        served = pd.DataFrame(scores := bank.score(found["bank"]))
    assert scores.summary["model"] == run_of()
    assert (served.scored_by == "own").sum() == 20 * len(names)
    columns = [name for name in served if name != "reasons"]
    assert columns == [*from_file][: len(columns)]
    pd.testing.assert_frame_equal(served[columns], from_file[columns], rtol=1e-12)
    assert [x[0]["name"] for x in served.reasons] == [*from_file.reason_1]
    plain = pd.DataFrame(whole_model().predict(found, score_unmatched=True))
    gaps = np.abs(plain[columns[1]] - served[columns[1]])
    assert (gaps < 1e-3).mean() > 0.98  # Within 1e-4 of half a step, a part may round either way.


def test_a_stranger_gets_nulls_and_one_person_may_be_asked_about_twice(found):
    rows = found["bank"].iloc[[50, 0, 25, 50]].assign(age=[1, 1, 1, 2.0])
    with services() as bank:
        first, *lacking, again = scores = bank.score(rows)
        assert bank.score(rows.iloc[[0]].assign(id="PERSON-50"))[0] == first | {"id": "PERSON-50"}
        assert bank.score(rows.iloc[[1]]) == lacking[:1]
        with pytest.raises(DataError, match="position 1, column 'id': this is no person's ID"):
            bank.score(rows.assign(id=["a", None, "b", "c"]))
    assert [x["probability"] for x in lacking] == [None, None] and "2 row(s)" in scores.summary[
        "notes"
    ][0]
    assert again["probability"] < first["probability"] and first["prediction"] in (0, 1)
    with pytest.raises(SettingsError, match="has been closed"):
        bank.score(rows)


def test_ids_are_told_apart_as_strictly_as_the_label_partys_needed_in_training(cli):
    found = serving.tables()
    found["bank"].loc[0, "id"] = "PERSON-50"
    serving.trained(found)
    with services() as bank:
        assert [x["probability"] is None for x in bank.score(found["bank"].iloc[[0, 50]])] == [
            True,
            False,
        ]
    write({"bank": found["bank"].drop(50)})
    assert "PERSON-50" not in {*predicted().id}


def test_no_row_has_a_say_in_how_another_is_read(cli):
    found = serving.tables()
    names = {"person-50": "123456e3", "person-51": "123456000"}
    found = serving.trained({name: table.replace({"id": names}) for name, table in found.items()})
    rows = found["bank"][50:56].assign(age=["0,5", "1", "1,200.5", None, "-1.25", "99"])
    rows = rows.assign(home=["rent", "OWN", "boat", "own", "rent", "own"])
    with services() as bank:
        together = bank.score(rows)
        assert [bank.score(rows.iloc[[k]])[0] for k in range(6)] == together
        assert bank.score(rows.assign(age=[0.5, 1, 1200.5, None, -1.25, 99])) == together
    notes = [note.partition(":")[0] for note in together.summary["notes"]]
    assert notes == [
        f"position {k}, column {x!r}" for k, x in [(2, "age"), (5, "age"), (3, "age"), (2, "home")]
    ]


def test_a_table_that_is_cut_short_or_has_other_ids_is_reported(found):
    with services() as bank:
        write({"shop": found["shop"][:300].assign(id=lambda x: "C" + x.id)})
        assert "fell from 680 rows to 300" in until(lambda: bank.health()["warnings"])[0]
        bank.score(found["bank"])
        assert "100% have an ID that another party lacks" in bank.health()["warnings"][0]
        write({"telco": found["telco"].drop(columns="t1")})
        until(lambda: "telco could not use its latest file" in bank.health()["warnings"][0])


def test_a_model_that_is_in_shares_with_another_partner_is_refused(found, cli):
    path = Path("f/shop/federation.toml")
    path.write_text(path.read_text().replace("[settings]", '[settings]\nfirst_partner = "telco"'))
    assert "another first partner" in cli.error("serve", "f/shop")


def test_a_new_file_and_a_new_model_leave_no_gap_and_no_answer_is_mixed(found, cli, caplog):
    rows, first, address = found["bank"][40:50], run_of(), serving.free_address()
    with partners(address=address), secure_vfl.serve("f/bank", address=address, wait=60) as bank:
        answers = []

        def changed():
            scores = bank.score(rows)
            answer = scores.summary["model"], [x["probability"] for x in scores]
            return answer not in answers[-1:] and not answers.append(answer)

        changed()
        write({"shop": found["shop"].assign(s0=-found["shop"].s0)})
        until(changed)
        write({"shop": found["shop"].drop(columns="s1")})
        until(lambda: "serving on as before" in caplog.text and "'s1'" in caplog.text)
        assert not changed()
        write(found)
        until(changed)
        with ThreadPoolExecutor(1) as pool:
            training = pool.submit(freeze.run_all, "f")
            until(changed)
            assert not any(training.result())
        cli.ok("promote", "f/shop", first)
        until(lambda: "shop has another model" in str(bank.health()["warnings"]))
        assert not changed()
        for role in ("bank", "telco"):
            cli.ok("promote", f"f/{role}", first)
        until(changed)
    assert answers[0] == answers[2] == answers[4] and len(answers) == 5
    assert [model == first for model, _ in answers] == [True, True, True, False, True]
    assert np.mean(np.not_equal(answers[0][1], answers[1][1])) > 0.6


def test_with_no_table_different_models_are_named(found, cli):
    first = run_of()
    assert not any(freeze.run_all("f"))
    cli.ok("promote", "f/telco", first)
    with partners(), secure_vfl.serve("f/bank", wait=0) as bank:
        until(lambda: bank.health()["status"] == "model")
        with pytest.raises(PartnerError, match="telco has another model in use"):
            bank.score(found["bank"].head(1))


def test_a_partner_counts_and_caps_the_queries_across_restarts_and_days(found, monkeypatch):
    rows, today = found["bank"][50:54], usage.today()
    with partners(["telco"]), secure_vfl.serve("f/bank", wait=0) as bank:
        for allowed in (4, 1):
            with partners(["shop"], max_queries=5):
                bank.wait_until_ready(60)
                until(lambda some=rows[:allowed]: not _refused(bank, some))
                assert (_refused(bank, rows[:2]).kind, _refused(bank, rows[:2]).party) == (
                    "cap",
                    "shop",
                )
            until(lambda: bank.health()["status"] == "down")
        assert (record("shop")["queries"], record("shop")["refused"]) == ({today: 5}, {today: 8})
        monkeypatch.setattr(usage, "today", lambda: "2099-01-01")
        with partners(["shop"], max_queries=5):
            until(lambda: not _refused(bank, rows))
    assert record("shop")["queries"] == {today: 5, "2099-01-01": 4}
    assert Path("f/shop/service-record.json").stat().st_mode & 0o777 == 0o600
    Path("f/shop/service-record.json").write_text("{")
    with pytest.raises(DataError, match=r"service-record\.json"):
        secure_vfl.serve("f/shop", max_queries=5)


def _refused(bank, rows):
    try:
        bank.score(rows)
    except PartnerError as fault:
        return fault
    return None


def test_with_score_unmatched_a_fault_gives_the_label_partys_own_score(found):
    rows = found["bank"][:60]
    with secure_vfl.serve("f/bank", wait=0, score_unmatched=True) as bank:
        alone = bank.score(rows)
        assert {x["scored_by"] for x in alone} == {"own"} and "not connected" in alone.summary[
            "notes"
        ][0]
        assert all(x["name"] != "partners" for score in alone for x in score["reasons"])
        with partners(max_queries=60):
            bank.wait_until_ready(60)
            joint, capped = bank.score(rows), bank.score(rows)
    assert joint[:40] == alone[:40] and {x["scored_by"] for x in joint[40:]} == {"joint"}
    assert capped == alone and "cap" in capped.summary["notes"][0]


def test_a_table_outlasts_a_broken_link_and_an_old_key_is_forgotten(found, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "secure_vfl")
    monkeypatch.setattr(partner, "SILENCE", 1)
    with partners() as (shop, _), secure_vfl.serve("f/bank", wait=60) as bank:
        (line, *_), old = bank._side._lines.values(), bank._side.served
        bank._loop.call_soon_threadsafe(line._wire._writer.transport.abort)
        until(lambda: caplog.text.count("connected to bank") == 4)
        bank.wait_until_ready(60)
        assert bank._side.served is old and not _refused(bank, found["bank"].head())
        write({"shop": found["shop"][1:]})
        until(lambda: bank._side.served is not old and old.name not in shop._side._tables)
        assert bank._side.served.public_keys["shop"] != old.public_keys["shop"]


def test_an_answer_under_another_key_is_refused(found, monkeypatch):
    monkeypatch.setattr(Partner, "_answer", lambda _, x: Answer(oprf.Key().answer(x.points)))
    with (
        services() as bank,
        pytest.raises(secure_vfl.ProtocolError, match="its proof is not valid"),
    ):
        bank.score(found["bank"].head())


def test_another_task_at_a_partner_does_not_stop_the_service(found, cli):
    with secure_vfl.serve("f/bank", wait=0) as bank:
        assert "the task" in cli.error("run", "f/shop", "--predict", "--wait", 20)
        with partners():
            bank.wait_until_ready(60)


def test_drift_is_flagged_in_own_columns_in_the_score_and_at_a_partner(found, caplog):
    rows, shop = found["bank"][40:], found["shop"]
    with services() as bank:
        bank.score(rows)
        calm = bank.health()
        assert not calm["warnings"] and calm["stability"]["score"] < 0.25
        assert max(calm["stability"]["columns"]["bank"].values()) < 0.05
        for _ in range(4):
            bank.score(rows.assign(income=rows.income + 2000))
        moved = bank.health()["warnings"]
        assert [x.split(" has")[0] for x in moved] == ["the column 'income'", "the score"]
        write({"shop": shop.assign(region=shop.region.where(shop.index % 4 > 0, "n"))})
        until(lambda: "shop reports that one of its columns has drifted" in caplog.text)
        assert "shop reports" in bank.score(rows[:1]).summary["notes"][0]
    assert "column 'region' has a population stability index of 0.4" in caplog.text
    assert "the score has a population" in caplog.text and "region" not in json.dumps(
        record("bank")
    )
    assert record("shop")["stability"]["columns"]["shop"]["region"] > 0.25


@pytest.mark.parametrize(
    ("role", "options", "words"),
    [
        ("bank", ["--max-queries", 1], "only a partner caps"),
        ("bank", ["--data", "bank.csv"], "come in requests"),
        ("shop", ["--max-queries", -1], "0 or more"),
        ("shop", ["--score-unmatched"], "only the label party decides"),
        ("shop", ["--http", "127.0.0.1:1"], "only the label party takes requests"),
        ("shop", ["--data", "telco.csv"], "needs a column"),
        ("shop", ["--data", "wild.csv"], "line 4: its part of a score is beyond"),
    ],
)
def test_what_cannot_serve_is_refused_at_once(found, cli, role, options, words):
    shop = found["shop"]
    write({"wild": shop.assign(s0=shop.s0.where(shop.index != 22, 3.21e12))})
    assert words in cli.error("serve", f"f/{role}", *options)


def test_a_service_keeps_to_its_approval_and_to_sealed(found, cli):
    write({"fewer": found["shop"].drop(columns="s1")})
    cli.ok("run", "f/shop", "--approve", "--data", "fewer.csv")
    assert "'s1' is newly used" in cli.error("serve", "f/shop")
    with (
        pytest.raises(SettingsError, match="only the label party gets scores"),
        partners(["telco"]) as (telco,),
    ):
        telco.score(found["bank"])
    with pytest.raises(PartnerError, match="shop, telco is not connected"):
        secure_vfl.serve("f/bank", wait=0.1)
    shutil.rmtree("f")
    serving.federate(found, "--protocol", "mediated")
    cli._capsys.readouterr()
    assert "only a federation under sealed" in cli.error("serve", "f/shop")
