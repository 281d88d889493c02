"""URLs, the classes of Redis's errors, and what is assumed of Celery."""

import json
import subprocess
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import pytest
import redis
from celery import Celery

from builders import overlapping, write
from relax_core.errors import InputError, StoreError, StoreFull, StoreUnavailable
from relax_core.stores import messages
from relax_core.stores.address import Address
from relax_core.stores.faults import translated
from relax_producer import Client
from sentinels import NAME
from servers import PROGRAM, free_port, until


@pytest.mark.parametrize(
    ("url", "shown", "password", "replicas"),
    [
        ("redis://h", "redis://h:6379/0", None, 0),
        ("redis://h/0/", "redis://h:6379/0", None, 0),
        ("redis://h:1?db=3&password=a%40b&replicas=2", "redis://h:1/3", "a@b", 2),
        ("rediss://me:a;b@c@[::1]:7/2", "rediss://[::1]:7/2", "a;b@c", 0),
        ("redis+sentinel://:p@a,b:5/main/4", "redis+sentinel://a:26379,b:5/main/4", "p", 1),
    ],
)
def test_urls_are_read(url, shown, password, replicas):
    found = Address.parse(url)
    assert (str(found), found.credentials.get("password"), found.replicas) == (shown, password, replicas)
    assert "credentials" not in repr(found)


@pytest.mark.parametrize(
    "rest", [":hun/ter@h", ":hun?ter@h", ":hun#ter@h", ":hunter@h:x", ":hunter@h/-1", ":hunter@h/0/1", ":hunter@h?x=1"]
)
def test_a_bad_url_is_refused_without_its_password(rest):
    with pytest.raises(InputError) as caught:
        Address.parse(f"redis://{rest}").connect()
    assert "hun" not in str(caught.value)


@pytest.mark.server
@pytest.mark.parametrize("form", ["redis://{place}?db=3&password=a;b", "redis://:a;b@{place}/3/"])
def test_celery_reaches_the_same_database_with_the_same_password(own_redis, workers, form):
    port = free_port()
    server = own_redis("--requirepass", "a;b", port=port, url=f"redis://:a%3Bb@127.0.0.1:{port}/3")
    client = Client(url := form.format(place=f"127.0.0.1:{port}"))
    worker = workers(store=url)
    assert client.result(client.submit(overlapping(0)), timeout=120).id == "t0"
    assert list(server.client.info("keyspace")) == ["db3"]
    assert "a;b" not in worker.ready().log()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("NOREPLICAS Not enough good replicas to write. script: abc", StoreUnavailable),
        ("MASTERDOWN Link with MASTER is down", StoreUnavailable),
        ("UNBLOCKED force unblock from blocking operation", StoreUnavailable),
        ("BUSY Valkey is busy running a script.", StoreUnavailable),
        ("OOM command not allowed when used memory > 'maxmemory'", StoreFull),
        ("BUSYGROUP Consumer Group name already exists", StoreError),
        ("WRONGTYPE Operation against a key", StoreError),
    ],
)
def test_errors_are_classed_as_passing_or_lasting(text, kind):
    assert type(translated(redis.ResponseError(text), Address.parse("redis://h"))) is kind


def test_the_urls_timeouts_reach_celery_and_the_sentinels():
    def options(url):
        return Address.parse(url).for_celery()["broker_transport_options"]

    given = options("redis://h?socket_timeout=30&socket_connect_timeout=9&client_name=w")
    assert (given["socket_timeout"], given["socket_connect_timeout"], given["client_name"]) == (30, 9, "w")
    assert options("redis+sentinel://h/main?socket_timeout=40")["sentinel_kwargs"]["socket_timeout"] == 10


@pytest.mark.server
def test_a_sentinel_that_gives_an_address_where_tls_needs_a_name_is_told_how_to_give_names(own_redis, relax, tmp_path):
    key, certificate, port, ports = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port(), []
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ["--port", 0, "--tls-key-file", key, "--tls-cert-file", certificate, "--tls-auth-clients", "no"]
    tls += ["--tls-ca-cert-file", certificate, "--tls-replication", "yes"]
    own_redis(*tls, "--tls-port", port, port=port, url=f"rediss://localhost:{port}?ssl_ca_certs={certificate}")

    def status(sentinel, host="localhost", **expected):
        url = f"rediss+sentinel://{host}:{sentinel}/{NAME}?ssl_ca_certs={certificate}&replicas=0"
        return relax("status", "--store", url, **expected).err

    with ExitStack() as stack:
        names = "sentinel resolve-hostnames yes\nsentinel announce-hostnames yes\n"
        for host, settings in (("127.0.0.1", ""), ("localhost", names)):
            ports.append(own := free_port())
            (config := tmp_path / f"{own}.conf").write_text(f"{settings}sentinel monitor {NAME} {host} {port} 1\n")
            command = [PROGRAM, config, "--sentinel", "--bind", "127.0.0.1", *tls, "--tls-port", own]
            stack.callback(stack.enter_context(subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL)).kill)
            sentinel = redis.Redis("localhost", own, ssl=True, ssl_ca_certs=str(certificate), protocol=2)
            until(partial(_knows_the_primary, sentinel))
        assert "announce-hostnames" in status(ports[0], status=1)
        assert "certificates" in status(ports[1], "127.0.0.1", status=1)
        status(ports[1])


def _knows_the_primary(sentinel):
    with suppress(redis.ConnectionError):
        return sentinel.sentinel_master(NAME)["flags"] == "master"


@pytest.mark.server
def test_many_threads_share_a_client(client):
    def wait(number):
        ticket = client.submit(overlapping(number))
        with pytest.raises(TimeoutError):
            client.result(ticket, timeout=1)

    with ThreadPoolExecutor(120) as pool:
        list(pool.map(wait, range(120)))
    assert client.overview().backlog[0].jobs == 120


def test_a_setting_out_of_range_is_refused_at_the_start(relax, on_redis, monkeypatch):
    monkeypatch.setenv("RELAX_KEEP_SECONDS", str(2**63 - 1))
    assert "RELAX_KEEP_SECONDS" in relax("submit", write(overlapping(0)), status=2).err


@pytest.mark.server
def test_our_message_is_a_part_of_the_one_that_celery_sends(own_redis):
    server = own_redis()
    client, key = Client(), "relax:celery:default"
    client.submit(overlapping(0))
    ours = json.loads(server.client.rpop(key))
    with Celery(broker=server.url, set_as_current=False) as app:
        app.send_task(messages.RUN, ["default"], queue=key, task_id=ours["headers"]["id"])
    theirs = json.loads(server.client.rpop(key))

    assert theirs["properties"]["body_encoding"] == "base64"  # Ours names none, and is plain.
    assert json.loads(ours.pop("body"))[:2] == json.loads(b64decode(theirs.pop("body")))[:2]
    ours["properties"]["delivery_tag"] = theirs["properties"]["delivery_tag"]  # Any text, once each.
    for part in ("headers", "properties"):
        assert ours.pop(part).items() <= theirs.pop(part).items()
    assert ours == theirs
