"""`serve`, through OpenFeature's own client and through plain requests."""

from contextlib import contextmanager

import pytest
import requests
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode
from shops import USERS


@pytest.fixture(autouse=True)
def without_a_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextmanager
def serving(shop, *flags):
    shop.run("experiment", "publish")
    with shop.running("experiment", "serve", "--port", "0", *flags) as process:
        yield process.stderr.readline().removeprefix("Listening on ").strip()


def post(url, path="", **options):
    return requests.post(f"{url}/ofrep/v1/evaluate/flags{path}", timeout=60, **options)


def test_an_openfeature_client_gets_every_type(shop, answers):
    with serving(shop, "--token", "secret") as url:
        api.set_provider_and_wait(OFREPProvider(url, timeout=60, headers_factory=lambda: {"X-API-Key": "secret"}))
        client = api.get_client()
        questions = [
            (client.get_string_details, "button_color", "none"),
            (client.get_float_details, "free_shipping_from", 0.0),
            (client.get_boolean_details, "one_click", True),
            (client.get_integer_details, "page_size", 0),
            (client.get_object_details, "ranking", {}),
        ]
        reasons = {"whitelist": "TARGETING_MATCH", "experiment": "SPLIT", "launch": "SPLIT", "default": "STATIC"}
        for user, by_parameter in zip(USERS, answers, strict=True):
            context = EvaluationContext(user["user_id"], {"country": user["country"]})
            for ask, name, fallback in questions:
                details, expected = ask(name, fallback, context), by_parameter[name]
                assert (details.error_code, details.value) == (None, expected["value"])
                assert (details.reason, details.variant) == (
                    reasons[expected["source"]],
                    expected["group"] or "default",
                )
                for field in ["source", "layer", "experiment", "bucket"]:
                    assert details.flag_metadata.get(field) == expected[field]
        assert client.get_string_details("nothing", "", context).error_code == ErrorCode.FLAG_NOT_FOUND
        assert client.get_string_details("page_size", "", context).error_code == ErrorCode.TYPE_MISMATCH
        api.shutdown()
        for token, status in [("secret", 200), ("wrong", 401), ("", 401)]:
            body, headers = {"context": {"targetingKey": "1"}}, {"Authorization": f"Bearer {token}"}
            assert post(url, json=body, headers=headers).status_code == status


def test_bulk_answers_have_a_tag_that_changes_with_them(shop, answers):
    with serving(shop) as url:
        body = {"context": {"user_id": 1, "country": "CA", "unused": ["list"]}}
        first = post(url, json=body)
        assert {flag["key"]: flag["value"] for flag in first.json()["flags"]} == {
            name: answer["value"] for name, answer in answers[2].items()
        }
        known = {"If-None-Match": first.headers["ETag"]}
        assert post(url, json=body, headers=known).status_code == 304
        assert post(url, json={"context": {"targetingKey": "tester"}}, headers=known).status_code == 200
        shop.set_default_color("red")
        shop.run("experiment", "publish")
        shop.damage_live_image()
        assert post(url, json=body, headers=known).status_code == 304
        shop.run("experiment", "publish")
        assert post(url, json=body, headers=known).status_code == 200


def test_bad_requests_get_the_protocols_codes(shop):
    with serving(shop) as url:
        for body, code in [
            (b"{", "PARSE_ERROR"),
            (b"[]", "INVALID_CONTEXT"),
            (b'{"context": {"targetingKey": "1", "country": ["CA"]}}', "INVALID_CONTEXT"),
            (b'{"context": {"country": "CA"}}', "TARGETING_KEY_MISSING"),
        ]:
            for path in ["", "/ranking"]:
                response = post(url, path, data=body)
                assert (response.status_code, response.json()["errorCode"]) == (400, code)
        response = post(url, "/a%20b/c", json={"context": {"targetingKey": "1"}})
        assert (response.status_code, response.json()["key"]) == (404, "a b/c")
        assert post(url, data=b" " * (1 + 2**20)).status_code == 413
