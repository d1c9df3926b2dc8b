"""HTTP at the label party: what it reads, what it refuses, and whom it lets in."""

import contextlib
import http.client
import json
import logging
import re
import socket
import ssl
from pathlib import Path

import pytest
import serving
from serving import fetch, partners, until

from secure_vfl import SettingsError
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member import Member, open_role
from secure_vfl.net.addresses import parse_address
from secure_vfl.net.connecting import Timeouts
from secure_vfl.service import app
from secure_vfl.service.http import Endpoint, Http
from secure_vfl.service.label_party import LabelParty
from secure_vfl.service.running import Running

ROW = {"id": "person-77", "income": 4321.5, "age": 0.25, "home": "rent"}
TOKEN = "0123456789abcdef"


@contextlib.contextmanager
def listening(*secured, unmatched=False, log=print):
    folder, address = open_role(Path("f/bank"), False), serving.free_address()
    member = Member(folder, folder.federation.address, Timeouts(20, 0), lambda _: None)
    side = LabelParty(member, Asked(score_unmatched=unmatched), log)
    with Running(side.run, Http(side, Endpoint(address, *secured)).run):
        yield address


@pytest.fixture
def served(found):
    with partners(), listening() as address:
        until(lambda: fetch(address, "/health")[0] == 200)
        yield address


def test_values_are_read_as_a_files_cells_are(served):
    status, reply = fetch(served, "/score", {"rows": [ROW]})
    (score,) = reply["scores"]
    assert status == 200 and reply == {"model": serving.run_of(), "scores": [score]}
    assert [*score] == ["id", "probability", "prediction", "reasons"]
    assert {x["name"] for x in score["reasons"]} == {"income", "age", "home", "partners"}
    typed = {"ID": "person-77", " Income": "4,321.50", "age": " 0.25", "home": "RENT", "x": [{}]}
    assert fetch(served, "/score", {"rows": [typed]})[1] == reply
    filled = fetch(served, "/score", {"rows": [ROW | {"age": None, "home": "boat", "id": 2**70}]})[
        1
    ]
    assert filled["scores"][0]["id"] == 2**70 and len(filled["notes"]) == 3


def test_a_bad_request_names_its_field_and_no_value_gets_out(found, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    secret, lacking = "4711secret", {x: ROW[x] for x in ("id", "income", "home")}
    bad = [
        ({"rows": [ROW, ROW | {"income": secret}]}, "row 2, column 'income': this is not a number"),
        (
            {"rows": [ROW, lacking | {"agee": 1}]},
            "row 2, column 'age': it is missing (did you mean",
        ),
        ({"rows": [lacking]}, "row 1, column 'age': it is missing"),
        ({"rows": [ROW | {"age": [secret]}]}, "column 'age': it is a list"),
        ({"rows": [ROW | {"age": 10**400}]}, "row 1, column 'age'"),
        ({"rows": [ROW | {"home": secret * 200}]}, "column 'home': it has over 1,000"),
        ({"rows": [ROW | {"income": True}]}, "column 'income': it is true or false"),
        ({"rows": [ROW | {"age": "12,5"}, ROW | {"age": "4,500"}]}, "can send a JSON number"),
        ({"rows": [ROW | {"id": " "}]}, "column 'id': it is empty"),
        ({"rows": [ROW, ROW | {"id": "Total"}]}, "row 2, column 'id': this is no person's ID"),
        ({"rows": [ROW | {"id": 1e17}]}, "column 'id': this code is stored as a floating"),
        ({"rows": [ROW | {"AGE": 3}]}, None),
        ({"rows": []}, "`rows` is empty"),
        ({"rows": [secret]}, "`rows[0]`"),
        ({"row": [ROW]}, "`row`"),
        (b'{"rows": [{"id": "\xff"}]}', "UTF-8"),
        (b'{"rows": [{"x": ' + b"[" * 100_000, "UTF-8"),
        (b"", "UTF-8"),
    ]
    with partners(), listening() as address:
        until(lambda: fetch(address, "/health")[0] == 200)
        for body, words in bad:
            status, reply = fetch(address, f"/score?id={secret}", body)
            assert (status, bool(words) and words in reply["error"]) == (
                (422, True) if words else (200, False)
            ), words
            assert secret not in json.dumps(reply)
        assert fetch(address, f"/{secret}")[0] == 404 and fetch(address, "/score")[0] == 405
        metrics = fetch(address, "/metrics")[1]
    assert f'secure_vfl_requests_total{{status="422"}} {len(bad) - 1}.0' in metrics
    records = "".join(x.read_text() for x in Path("f").glob("*/service-record.json"))
    assert not re.search(
        "4711|4321|person-", metrics + records + caplog.text + "".join(capsys.readouterr())
    )


def test_an_oversized_or_stalled_request_is_refused_without_reading_it(served, monkeypatch):
    monkeypatch.setattr(app, "BODY_SECONDS", 0.2)

    def status(header, body=b""):
        with socket.create_connection(parse_address(served), 30) as client:
            client.sendall(
                b"POST /score HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n%s" % (header, body)
            )
            return int(client.recv(99).split()[1])

    assert status(b"Content-Length: 9999999999") == 413 and status(b"Content-Length: 9") == 408
    assert fetch(served, "/score", {"rows": [ROW] * 1001})[0] == 413
    assert fetch(served, "/score", {"rows": [ROW | dict.fromkeys(map(str, range(2000)))]})[0] == 413
    assert len(fetch(served, "/score", {"rows": [ROW] * 1000})[1]["scores"]) == 1000
    monkeypatch.setattr(app, "LARGEST_BODY", 9)
    assert status(b"Transfer-Encoding: chunked", b"a\r\n0123456789\r\n") == 413


def test_an_error_of_our_own_gives_no_text(found, monkeypatch):
    lines = []
    monkeypatch.setattr(LabelParty, "score", lambda *_: int("person-77"))
    with listening(log=lines.append) as address:
        status, reply = fetch(address, "/score", {"rows": [ROW]})
    assert status == 500 and "ValueError" in lines[-1] and "person" not in f"{reply}{lines}"


def test_the_metrics_and_the_openapi_document_describe_this_model(served, found):
    fetch(served, "/score", {"rows": found["bank"][:300].assign(age=30).to_dict("records")})
    metrics = fetch(served, "/metrics")[1]
    for line in (
        'rows_total{scored_by="joint"} 260.0',
        'rows_total{scored_by="none"} 40.0',
        'stability_flag{column="age",of="column"} 1.0',
        'stability_flag{column="income",of="column"} 0.0',
        'stability_flag{column="",of="score"} 1.0',
        'partner_flag{flag="drifted",party="shop"} 0.0',
        "request_seconds_count 1.0",
        "up 1.0",
        'cells_total{column="age",doubt="far"} 300.0',
    ):
        assert f"secure_vfl_{line}" in metrics
    schemas = fetch(served, "/openapi.json")[1]["components"]["schemas"]
    assert schemas["Row"]["required"] == [*ROW]
    assert schemas["Score"]["required"] == [
        *fetch(served, "/score", {"rows": [ROW]})[1]["scores"][0]
    ]
    assert {*fetch(served, "/health")[1]} <= {*schemas["Health"]["properties"]}
    page = fetch(served, "/docs")[1]
    assert "POST /score" in page and "income" in page and not re.search("<script|https?://", page)


def test_a_columns_name_stays_text_on_the_page(cli):
    found = serving.tables()
    serving.trained(found | {"bank": found["bank"].rename(columns={"age": "<img src=x>"})})
    with listening() as address:
        page = fetch(address, "/docs")[1]
    assert "&lt;img src=x&gt;" in page and "<img" not in page


@pytest.mark.parametrize("unmatched", [False, True])
def test_a_fault_is_named(found, unmatched):
    with listening(unmatched=unmatched) as address:
        with partners(["telco"]):
            until(lambda: fetch(address, "/health")[1]["party"] == "shop")
            status, reply = fetch(address, "/score", {"rows": [ROW]})
            assert status == fetch(address, "/health")[0] == (200 if unmatched else 503)
            assert (
                reply["scores"][0]["scored_by"] == "own" if unmatched else reply["fault"] == "down"
            )
            with partners(["shop"], max_queries=0):
                until(lambda: fetch(address, "/health")[1]["status"] == "ok")
                assert fetch(address, "/score", {"rows": [ROW]})[0] == (200 if unmatched else 429)
                assert fetch(address, "/health")[1]["status"] == "cap"
        assert 'faults_total{fault="cap",party="shop"} 1.0' in fetch(address, "/metrics")[1]


@pytest.mark.parametrize("headers", [{"Host": "example.org"}, {"Origin": "https://example.org"}])
def test_without_a_token_no_web_page_gets_in(found, headers):
    with listening() as address:
        assert fetch(address, "/score", {"rows": [ROW]}, headers=headers)[0] == 403
        assert fetch(address, "/health", headers=headers)[0] == 403
        assert fetch(address, "/docs", headers={"Host": "[::1]:80"})[0] == 200


def test_a_token_and_tls(found):
    Path("token").write_text(f"{TOKEN}\n")
    pair, context = (
        [Path("f/bank", x) for x in ("bank.crt", "private.key")],
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

    def asked(path, token=None, body=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return fetch(address, path, body, http.client.HTTPSConnection, headers, context=context)

    with listening(Path("token"), *pair, unmatched=True) as address:
        for token in (None, TOKEN[:-1], "é"):
            assert asked("/score", token, {"rows": [ROW]})[0] == 401
            assert {asked(path, token)[0] for path in ("/metrics", "/docs", "/openapi.json")} == {
                401
            }
        assert asked("/score", TOKEN, {"rows": [ROW]})[0] == 200
        assert asked("/health")[1] == {"status": "down"} and "model" in asked("/health", TOKEN)[1]
        assert fetch(address, "/health")[0] == 0


@pytest.mark.parametrize("address", ["0.0.0.0:1", "[::]:1", "localhost.example.org:1"])
@pytest.mark.parametrize("given", [(), ("token",), (None, "crt", "key")])
def test_any_other_host_needs_both(cli, address, given):
    Path("token").write_text(TOKEN)
    with pytest.raises(SettingsError, match="is not loopback"):
        Endpoint(address, *(x and Path(x) for x in given)).check()
    Endpoint(address, *map(Path, ("token", "crt", "key"))).check()


def test_a_weak_token_a_bad_certificate_and_a_busy_port_are_refused(found, cli):
    Path("token").write_text("secret")
    serve = "serve", "f/bank", "--http", (address := serving.free_address())
    said = cli.error(*serve, "--token-file", "token")
    assert "16 ASCII characters" in said and "secret" not in said
    assert "needs its certificate" in cli.error(*serve, "--tls-key", "token")
    assert "cannot be loaded" in cli.error(*serve, "--tls-cert", "token")
    with socket.create_server(parse_address(address)):
        assert "HTTP cannot listen" in cli.error(*serve)
