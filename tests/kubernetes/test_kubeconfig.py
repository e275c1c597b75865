"""`kube://` chooses its cluster, user and namespace as kubectl does, and keeps its login fresh."""

import base64
import json
import os
import shutil
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import trustme
import yaml

import logmine
from logmine.schedulers.kubernetes.read import kubeconfig
from logmine.schedulers.kubernetes.read.api_server import ApiServer
from tests.helpers import json_lines, logmine_with, run, wait_until, whole_lines
from tests.kubernetes.objects import node
from tests.servers import serving

pytestmark = pytest.mark.filterwarnings("ignore:.*may not list")
AUTHORITY = trustme.CA()
CERTIFICATE = AUTHORITY.issue_cert("client.example", common_name="carol")
EXEC_API = "client.authentication.k8s.io/v1"
PODS = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["list"]}
DISCOVERY = {
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [PODS]},
}
PLUGIN = """#!/bin/sh
echo ran >> "$(dirname "$0")/runs"
echo "$KUBERNETES_EXEC_INFO" > "$(dirname "$0")/request"
echo "prompt with a SECRET" >&2
cat "$(dirname "$0")/$1$SUFFIX"
"""


def encoded(blob):
    return base64.b64encode(blob.bytes()).decode()


class Api:
    """Has one node, and lets a user list the rest only within a namespace, so that the choice of that shows."""

    def __init__(self, name, visits):
        self.name, self.visits = name, visits
        self.refusal = lambda headers: None

    def __call__(self, path, query, headers):
        if refusal := self.refusal(headers):
            return refusal
        for route, body in DISCOVERY.items():
            if path.endswith(route):
                return 200, body, {"Content-Type": "application/json"}
        if "watch" in query:
            return 200, b""
        if path.endswith("/nodes"):
            return 200, {"metadata": {"resourceVersion": "1"}, "items": [node(self.name)]}
        if "/namespaces/" not in path:
            return 403, {"kind": "Status"}
        if path.endswith("/pods"):
            said = [(name.lower(), value) for name, value in headers.items()]
            who = [each for each in said if each[0].startswith(("authorization", "impersonate", "client-name"))]
            self.visits.append((self.name, path, sorted(who)))
        empty = {"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": []}
        return 200, empty, {"Content-Type": "application/json"}


class World:
    """Three API servers, and a folder for kubeconfigs."""

    def __init__(self, stack, folder):
        self.folder, self.visits = folder, []
        self.apis = {name: Api(name, self.visits) for name in ("staging", "production", "plain")}
        certificate = AUTHORITY.issue_cert("127.0.0.1", "api.example")
        self.urls = {
            name: stack.enter_context(serving(api) if name == "plain" else serving(api, certificate, AUTHORITY))
            for name, api in self.apis.items()
        }

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path.with_suffix(".new").replace(path)

    def config(self, server="staging", name=None, user=None, cluster=(), context=(), current=True):
        name = name or server
        keys = {"server": self.urls[server], "certificate-authority-data": encoded(AUTHORITY.cert_pem), **dict(cluster)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name if current else "",
            "clusters": [{"name": name, "cluster": keys}],
            "users": [{"name": name, "user": {"token": f"{server}-token"} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, **dict(context)}}],
        }

    def use(self, *configs):
        """Each is the content of a file in a folder of its own, or None for a file that is missing."""
        names = [f"{number}/config" for number in range(len(configs))]
        for name, config in zip(names, configs, strict=True):
            if config is not None:
                self.write(name, config)
        os.environ["KUBECONFIG"] = os.pathsep.join(names)

    def plugin(self, **status):
        self.write("0/plugin", PLUGIN).chmod(0o755)
        self.issue(**status)
        keys = {"command": "./plugin", "args": ["issued"], "env": [{"name": "SUFFIX", "value": ".json"}]}
        return {"exec": {"apiVersion": EXEC_API, "interactiveMode": "Never", **keys}}

    def issue(self, **status):
        if status:
            self.write(
                "0/issued.json", json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status})
            )


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with ExitStack() as stack:
        yield World(stack, tmp_path)


def read(name="kube://"):
    return [event.to_dict() for event in logmine.parse(name, types="all")]


def files_beside_the_second(w):
    w.write("1/ca.pem", AUTHORITY.cert_pem.bytes().decode())
    w.write("1/keys/token", "from-file\n")
    w.write("1/keys/crt", CERTIFICATE.cert_chain_pems[0].bytes().decode())
    w.write("1/keys/key", CERTIFICATE.private_key_pem.bytes().decode())
    user = {"tokenFile": "keys/token", "client-certificate": "keys/crt", "client-key": "../1/keys/key"}
    cluster = {"certificate-authority-data": None, "certificate-authority": "ca.pem"}
    return [w.config("production", current=False), w.config(user=user, cluster=cluster)]


def only_in_home(w):
    w.write(".kube/config", w.config())
    return []


def entries_are_not_mixed(w):
    second = w.config("production", "staging", {"token": "other", "as": "admin"}, context={"namespace": "other"})
    return [w.config(current=False), second]


def spread_over_files(w):
    whole = w.config(context={"namespace": "shop"})
    return [{key: whole[key]} for key in ("users", "current-context", "contexts", "clusters")]


def with_user(**user):
    return lambda w: [w.config(user={key.replace("_", "-"): value for key, value in user.items()})]


def bearer(token="staging-token"):
    return [("authorization", f"Bearer {token}")]


def visit(who=None, server="staging", namespace="default", prefix=""):
    return server, f"{prefix}/api/v1/namespaces/{namespace}/pods", bearer(f"{server}-token") if who is None else who


CAROL = [("client-name", "carol")]
CAROLS_DATA = {
    "client-certificate-data": encoded(CERTIFICATE.cert_chain_pems[0]),
    "client-key-data": encoded(CERTIFICATE.private_key_pem),
}
CAROLS_STATUS = {
    "clientCertificateData": CERTIFICATE.cert_chain_pems[0].bytes().decode(),
    "clientKeyData": CERTIFICATE.private_key_pem.bytes().decode(),
}
ID_TOKEN = "e30." + base64.urlsafe_b64encode(b'{"exp":99999999999}').decode().rstrip("=") + ".c2ln"
OIDC = {"name": "oidc", "config": {"id-token": ID_TOKEN, "client-id": "c", "idp-issuer-url": "https://issuer.invalid"}}
NULLS = {"clusters": None, "contexts": None, "users": None, "preferences": {}, "current-context": ""}
ACTING = {"as": "eve", "as-uid": "7", "as-groups": ["a", "b,c"], "as-user-extra": {"x.io/y": ["1", "2"]}}
ACTED = [
    *bearer("t"),
    *(("impersonate-extra-x.io%2fy", "1"), ("impersonate-extra-x.io%2fy", "2")),
    *(("impersonate-group", "a"), ("impersonate-group", "b,c"), ("impersonate-uid", "7"), ("impersonate-user", "eve")),
]
ARN = "arn:aws:eks:eu-west-1:1:cluster/ops@shop"
# The files, the context that is asked for, and the request that must come of them. None: both must refuse.
TABLE = {
    "first file wins": (lambda w: [w.config(), w.config("production")], "", visit()),
    "first that sets it": (lambda w: [w.config("production", current=False), w.config()], "", visit()),
    "named context": (lambda w: [w.config(), w.config("production")], "production", visit(server="production")),
    "named, no current": (lambda w: [w.config(current=False)], "staging", visit()),
    "odd name": (lambda w: [w.config("production"), w.config(name=ARN)], ARN, visit()),
    "empty and missing": (lambda w: ["", None, "# nothing\n", NULLS, w.config(), ""], "", visit()),
    "home": (only_in_home, "", visit()),
    "whole entries": (entries_are_not_mixed, "", visit()),
    "spread": (spread_over_files, "", visit(namespace="shop")),
    "empty namespace": (lambda w: [w.config(context={"namespace": ""})], "", visit()),
    "json with tabs": (lambda w: [json.dumps(w.config(), indent="\t")], "", visit()),
    "bom and crlf": (lambda w: ["\ufeff" + yaml.safe_dump(w.config()).replace("\n", "\r\n")], "", visit()),
    "relative paths": (files_beside_the_second, "", visit(bearer("from-file") + CAROL)),
    "file over token": (
        lambda w: [w.config(user={"token": "t", "tokenFile": str(w.write("token", "newer"))})],
        "",
        visit(bearer("newer")),
    ),
    "certificate": (lambda w: [w.config(user=CAROLS_DATA)], "", visit(CAROL)),
    "password": (with_user(username="u", password="p"), "", visit([("authorization", "Basic dTpw")])),
    "impersonation": (lambda w: [w.config(user={"token": "t", **ACTING})], "", visit(ACTED)),
    "plugin": (lambda w: [w.config(user=w.plugin(token="issued"))], "", visit(bearer("issued"))),
    "plugin's certificate": (lambda w: [w.config(user=w.plugin(**CAROLS_STATUS))], "", visit(CAROL)),
    "token over plugin": (lambda w: [w.config(user={"token": "t", **w.plugin(token="i")})], "", visit(bearer("t"))),
    "certificate over plugin": (lambda w: [w.config(user=CAROLS_DATA | w.plugin(token="i"))], "", visit(CAROL)),
    "oidc": (with_user(auth_provider=OIDC), "", visit(bearer(ID_TOKEN))),
    "no token without tls": (lambda w: [w.config("plain")], "", visit([], "plain")),
    "server with a path": (
        lambda w: [w.config(cluster={"server": f"{w.urls['staging']}/k8s/c-1/"})],
        "",
        visit(prefix="/k8s/c-1"),
    ),
    "server name": (lambda w: [w.config(cluster={"tls-server-name": "api.example"})], "", visit()),
    "proxy": (
        lambda w: [
            w.config(
                "plain", cluster={"server": w.urls["staging"].replace("https", "http"), "proxy-url": w.urls["plain"]}
            )
        ],
        "",
        visit([], "plain"),
    ),
    "wrong server name": (lambda w: [w.config(cluster={"tls-server-name": "other.example"})], "", None),
    "unknown authority": (lambda w: [w.config(cluster={"certificate-authority-data": None})], "", None),
    "insecure with authority": (lambda w: [w.config(cluster={"insecure-skip-tls-verify": True})], "", None),
    "broken second file": (lambda w: [w.config(), "users: [token: SECRET"], "", None),
    "unknown context": (lambda w: [w.config()], "typo", None),
    "unknown current": (lambda w: [{"current-context": "gone"}, w.config()], "", None),
    "name twice": (lambda w: [w.config() | {"users": w.config()["users"] * 2}], "", None),
    "groups without user": (with_user(token="SECRET", as_groups=["a"]), "", None),
    "missing token file": (with_user(tokenFile="absent"), "", None),
    "token of two lines": (with_user(token="SECRET\nSECRET"), "", None),
    "failing plugin": (lambda w: [w.config(user=w.plugin())], "", None),
}


@pytest.mark.parametrize("case", TABLE)
def test_the_server_user_and_namespace_that_a_kubeconfig_gives(case, world):
    configs, context, expected = TABLE[case]
    world.use(*configs(world))
    if expected:
        assert {event["source"]["input"] for event in read(f"kube://{context}")} == {f"kube://{context or expected[0]}"}
    else:
        with pytest.raises(logmine.LogmineError) as raised:
            read(f"kube://{context}")
        assert "SECRET" not in str(raised.value)
    assert world.visits == ([expected] if expected else [])


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl is not on the PATH")
@pytest.mark.parametrize("case", TABLE)
def test_kubectl_reaches_the_same_server_as_the_same_user(case, world):
    configs, context, expected = TABLE[case]
    world.use(*configs(world))
    command = ["kubectl", "get", "pods", "-o", "json", f"--context={context}"]
    # If kubectl finds no server it tries a default one, and this makes that the test's own.
    environment = {**os.environ, "KUBERNETES_MASTER": world.urls["plain"]}
    done = subprocess.run(command, env=environment, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
    assert (done.returncode == 0, world.visits) == (bool(expected), [expected] if expected else []), done.stderr


def test_arguments_outrank_the_environment(world):
    world.use(world.config("production"))
    file = world.write("given", world.config(current=False, context={"namespace": "shop"}))
    target = kubeconfig.choose([file], "staging", "other")
    assert (target.cluster.server, target.namespace) == (world.urls["staging"], "other")
    with pytest.raises(logmine.InputError, match="cannot read the kubeconfig absent"):
        kubeconfig.choose([Path("absent")])


def test_a_pod_uses_its_service_account_unless_a_context_is_chosen(world, monkeypatch):
    for name, text in {"token": "of-pod", "namespace": "ops\n", "ca.crt": AUTHORITY.cert_pem.bytes().decode()}.items():
        world.write(f"account/{name}", text)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", world.folder / "account")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", world.urls["staging"].rpartition(":")[2])
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    world.use("", world.config("production", current=False))
    names = [read(name)[0]["source"]["input"] for name in ("kube://", "kube://production")]
    assert names == ["kube://", "kube://production"]
    assert world.visits == [visit(bearer("of-pod"), namespace="ops"), visit(server="production", namespace="ops")]


def forbidding(message):
    return lambda headers: (403, {"kind": "Status", "message": message})


@pytest.mark.parametrize("flags", [("why",), ("--follow",)])
@pytest.mark.parametrize(
    ("status", "refusal", "said", "runs"),
    [
        ({}, lambda headers: None, "plugin failed with exit status 1", 1),
        ({"token": "SECRET"}, lambda headers: (401, b"SECRET"), "refused or have expired", 2),
        ({"token": "SECRET"}, forbidding('User "system:anonymous" cannot list resource'), "log in again", 1),
        ({"token": "SECRET"}, forbidding('User "ann" cannot impersonate resource "users"'), "may not act as", 1),
    ],
)
def test_a_login_that_fails_is_one_line_and_exit_1(status, refusal, said, runs, flags, world):
    world.use(world.config(user=world.plugin(**status)))
    world.apis["staging"].refusal = refusal
    done = run(*flags, "--quiet", "kube://")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, b"", 1), done.stderr
    assert "kube://staging" in done.stderr and said in done.stderr and "SECRET" not in done.stderr
    assert len((world.folder / "0/runs").read_text().split()) == runs


@pytest.mark.parametrize("source", ["file", "plugin"])
def test_a_follow_takes_up_a_rotated_token(source, world, start):
    world.write("0/token", "old")
    world.use(world.config(user={"tokenFile": "token"} if source == "file" else world.plugin(token="old")))
    hasty = logmine_with("logmine.schedulers.kubernetes.read.cluster", "_RETRY_SECONDS", 0.05)
    start("--follow", "--type", "capacity", "-o", output := world.folder / "events", "kube://", program=hasty)
    wait_until(lambda: whole_lines(output))
    world.write("0/token", "new")
    world.issue(token="new")
    seen = []
    world.apis["staging"].refusal = lambda headers: (
        seen.append(headers["Authorization"]) or (headers["Authorization"] != "Bearer new" and (401, b""))
    )
    wait_until(lambda: "Bearer new" in seen, 20)


@pytest.mark.parametrize(("expiry", "second"), [("2001-01-01T00:00:00Z", "new"), ("2999-01-01T00:00:00Z", "old")])
def test_a_plugins_token_is_kept_until_it_expires(expiry, second, world):
    user = world.plugin(token="old", expirationTimestamp=expiry)
    user["exec"]["provideClusterInfo"] = True
    world.use(world.config(user=user))
    with closing(ApiServer(kubeconfig.choose())) as api:
        for _ in range(2):
            with api.get("/api/v1/namespaces/default/pods", {}, 10):
                world.issue(token="new")
    assert world.visits == [visit(bearer("old")), visit(bearer(second))]
    assert json.loads((world.folder / "0/request").read_text())["spec"]["cluster"]["server"] == world.urls["staging"]


def test_a_busy_server_is_asked_again_but_not_for_ever(world):
    world.use(world.config())
    refusals = iter([(429, b"", {"Retry-After": "0"}), (503, b"", {"Retry-After": "0"})] * 4)
    world.apis["staging"].refusal = lambda headers: next(refusals, None)
    assert "staging" in [event.get("hostname") for event in read()]
    world.apis["staging"].refusal = lambda headers: (429, b"", {"Retry-After": "0"})
    with pytest.raises(logmine.InputError, match="answered 429"):
        read()


def test_a_state_keeps_the_contexts_apart(world):
    def hosts(server):
        world.use(world.config(server))
        done = run("--type", "capacity", "--state", "state", "kube://")
        return [(event["source"]["input"], event["hostname"]) for event in json_lines(done.stdout)]

    assert hosts("staging") == [("kube://staging", "staging")]
    assert hosts("production") == [("kube://production", "production")]
    assert hosts("staging") == hosts("production") == []
