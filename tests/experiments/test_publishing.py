"""`init`, `check`, `eval` and `publish`."""

import pytest
from shops import Shop

NOBODY = {"country": "CA"}


def live_color(shop):
    return shop.explain(NOBODY, "--live")["parameters"]["button_color"]["value"]


def test_init_keeps_what_is_there(shop, tmp_path):
    assert "table 'experiment_parameters' already exists" in shop.refusal("experiment", "init")
    assert shop.run("experiment", "check") == "WORKING is valid: 5 parameters and 5 experiments.\n"
    assert "HEAD~1 has no experiment tables" in shop.refusal("experiment", "check", "HEAD~1")
    shop.run("reset", "--hard", "HEAD~1")
    shop.run("experiment", "init", "--empty")
    assert shop.run("experiment", "check") == "WORKING is valid: 0 parameters and 0 experiments.\n"
    assert "no experiments are published" in shop.refusal("experiment", "eval", "--live", "user_id=1")


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (
            "UPDATE experiments SET bucket_start = 4000 WHERE name = 'cheap_shipping'",
            "experiments ('cheap_shipping'): buckets 4000 to 10000 of layer 'checkout' overlap 0 to 5000",
        ),
        (
            "UPDATE experiment_groups SET weight = 0.6 WHERE name = 'green'",
            "experiments ('green_button'): the weights of its groups add up to 1.1",
        ),
        (
            "INSERT INTO experiment_values VALUES ('neural_ranking', 'neural', 'button_color', 'red')",
            "experiment_values ('neural_ranking', 'neural', 'button_color'): the parameter is in two layers",
        ),
        (
            "UPDATE experiment_values SET value = 'many' WHERE group_name = 'launched'",
            "experiment_values ('longer_pages', 'launched', 'page_size'): 'many' is not a 64-bit integer",
        ),
        (
            "UPDATE experiment_targets SET operator = 'like'",
            "experiment_targets ('cheap_shipping', 'country', 'like'): operator is 'like', and must be one of =, !=",
        ),
        (
            "UPDATE experiments SET hash_version = 3",
            "experiments ('redesign'): hash_version is '3', and must be 1 or 2",
        ),
        ("DROP TABLE experiment_targets", "experiment_targets: the table is missing"),
        ("ALTER TABLE experiments DROP COLUMN traffic", "experiments: column traffic is missing"),
    ],
)
def test_a_mistake_is_named_and_the_live_image_stays(shop, mistake, complaint):
    shop.run("experiment", "publish")
    before = {path: path.read_bytes() for path in shop.shm.iterdir()}
    shop.commit(mistake)
    assert complaint in shop.refusal("experiment", "check")
    assert complaint in shop.refusal("experiment", "publish")
    assert {path: path.read_bytes() for path in shop.shm.iterdir()} == before


def test_any_revision_can_be_published(shop):
    shop.set_default_color("red")
    shop.sql("UPDATE experiment_parameters SET default_value = 'pink' WHERE name = 'button_color'")
    assert "uncommitted changes are not published" in shop.finish(0, "experiment", "publish")[1]
    assert live_color(shop) == "red"
    for revision, color in [("HEAD~1", "blue"), ("WORKING", "pink")]:
        assert shop.finish(0, "experiment", "publish", revision)[1] == ""
        assert live_color(shop) == color


def test_schedules_are_in_utc(shop):
    shop.sql("UPDATE experiments SET starts_at = '2030-01-01', ends_at = '2030-02-01', traffic = 1")
    times = ["2029-12-31 23:59:59", "2030-01-01", "2030-02-01T00:30:00+01:00", "2030-02-01", "any"]
    sources = [shop.explain({"user_id": "1"}, "--at", at)["parameters"]["ranking"]["source"] for at in times]
    assert sources == ["default", "experiment", "experiment", "default", "experiment"]


@pytest.mark.parametrize("way", ["local", "fetched", "remote"])
def test_following_publishes_each_good_commit(shop, tmp_path, way):
    url = f"file://{tmp_path}/hub"
    shop.run("remote", "add", "origin", url)
    shop.run("push", "origin", "main")
    shop.run("clone", url, tmp_path / "clone")
    follower, *words = {
        "local": [shop, "main"],
        "fetched": [Shop(tmp_path / "clone", shop.shm), "origin/main"],
        "remote": [Shop(tmp_path, shop.shm), "main", "--remote", url],
    }[way]
    assert "nowhere" in follower.refusal("experiment", "publish", "--follow", "nowhere", *words[1:])
    with follower.running("experiment", "publish", "--interval", "0.05", "--follow", *words) as process:
        assert "as generation 1 " in process.stdout.readline()
        shop.commit("UPDATE experiment_groups SET weight = 0.1 WHERE name = 'green'")
        shop.run("push", "origin", "main")
        assert "1 problem" in process.stderr.readline()
        assert live_color(shop) == "blue"
        shop.sql("UPDATE experiment_groups SET weight = 0.5 WHERE name = 'green'")
        shop.set_default_color("red")
        shop.run("push", "origin", "main")
        assert "as generation 2 " in process.stdout.readline()
        assert live_color(shop) == "red"
