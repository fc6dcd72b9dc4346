"""`dye` agrees with single evaluation, and `report` with SciPy."""

import csv
import json
from collections import defaultdict

import coppice_experiments
import numpy as np
import pytest
from scipy import stats


def load(shop, table, header, rows, *flags):
    with open(shop.folder / "rows.csv", "w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    shop.run("table", "import", "-c", *flags, table, "rows.csv")


def dye(shop, *words):
    return sorted(map(tuple, csv.reader(shop.run("experiment", "dye", "-r", "csv", *words).splitlines()[1:])))


def report(shop, *words):
    return json.loads(shop.run("experiment", "report", "--json", *words))


def country(user):
    return ["CA", "DE", "US", None][user % 4]


@pytest.fixture
def users(shop):
    shop.commit("INSERT INTO experiment_whitelist VALUES ('cheap_shipping', '5', 'from_25')")
    load(shop, "users", "id country", [(user, country(user)) for user in range(9000)], "--pk", "id")
    return range(9000)


def test_dyeing_gives_the_groups_of_single_evaluation(shop, users):
    shop.run("experiment", "publish")
    image, expected = coppice_experiments.Reader(shop.shm).current(), set()
    for user in users:
        for name in ["button_color", "free_shipping_from", "ranking"]:
            answer = image.evaluate(name, {"user_id": user, "country": country(user)})
            if answer.experiment:
                expected.add(
                    (str(user), answer.experiment, answer.group, "" if answer.bucket is None else str(answer.bucket))
                )
    shop.commit("UPDATE experiments SET traffic = 0.1")
    dyed = dye(shop, "users", "id", "HEAD~1")
    assert [row for row in dyed if row[1] != "longer_pages"] == sorted(expected)
    assert set(dye(shop, "users", "id")) < set(dyed)


def test_reports_agree_with_scipy(shop, users):
    random = np.random.default_rng(1)
    orders = [(int(user), random.lognormal(3, 1), random.choice([1, 2, None])) for user in random.choice(users, 6000)]
    load(shop, "orders", "user_id total items", orders)
    shop.sql("UPDATE experiments SET ends_at = '2020-01-01'")
    dyed = dye(shop, "users", "id", "--at", "any", "-e", "cheap_shipping")
    groups = {
        name: [int(row[0]) for row in dyed if row[2] == name and row[3]] for name in ["control", "from_35", "from_25"]
    }
    cells = {"total": defaultdict(list), "items": defaultdict(list)}
    for user, total, items in orders:
        cells["total"][user].append(total)
        cells["items"][user].append(items)

    def sample(metric, group, absent):
        values = [cells[metric].get(user, [absent]) for user in groups[group]]
        return [sum(filter(None, own)) for own in values if own != [None] * len(own)]

    words = ["cheap_shipping", "users", "id", "--from", "orders", "-m", "total", "-m", "items"]
    others = ["--skip-absent", "--control", "from_25", "--confidence", "0.99"]
    for flags, absent, control, level in [([], 0, "control", 0.95), (others, None, "from_25", 0.99)]:
        found = report(shop, *words, *flags)
        sizes = [len(members) for members in groups.values()]
        assert [group["units"] for group in found["groups"]] == sizes
        fit = stats.chisquare(sizes, np.array([0.5, 0.25, 0.25]) * sum(sizes))
        assert (found["sample_ratio_p_value"], found["sample_ratio_mismatch"]) == (pytest.approx(fit.pvalue), False)
        assert len(found["metrics"]) == 6
        for row in found["metrics"]:
            own, other = sample(row["metric"], row["group"], absent), sample(row["metric"], control, absent)
            assert (row["units"], row["mean"]) == (len(own), pytest.approx(np.mean(own)))
            if row["group"] != control:
                test = stats.ttest_ind(own, other, equal_var=False)
                low, high = test.confidence_interval(level)
                assert row["difference"] == pytest.approx(np.mean(own) - np.mean(other))
                assert row["interval"] == pytest.approx({"low": low, "high": high, "p_value": test.pvalue})


def test_lost_units_fail_the_sample_ratio_check(shop, users):
    green = "SELECT unit FROM experiment_dye('users', 'id', '-e', 'green_button') WHERE `group` = 'green'"
    shop.sql(f"DELETE FROM users WHERE id % 4 = 0 AND id IN ({green})")
    assert "Sample ratio mismatch" in shop.run("experiment", "report", "green_button", "users", "id", "-m", "id")


def test_too_little_data_gives_no_interval(shop):
    shop.sql("CREATE TABLE users (id INT PRIMARY KEY, one INT DEFAULT 1)")
    words = ["neural_ranking", "users", "id", "-m", "one"]
    found = report(shop, *words)
    assert found["sample_ratio_p_value"] is None and found["metrics"][1]["mean"] is None
    shop.sql(f"INSERT INTO users (id) VALUES {', '.join(f'({user})' for user in range(40))}")
    assert [report(shop, *words)["metrics"][1][field] for field in ["difference", "interval"]] == [0, None]


def test_unclear_requests_are_refused(shop):
    shop.sql("CREATE TABLE visits (id INT PRIMARY KEY, user_id INT, page TEXT)")
    for words, complaint in [
        ("nothing visits user_id -m id", "there is no experiment 'nothing'"),
        ("redesign visits id -m id", "hashes user_id, so its report needs that as the unit"),
        ("redesign visits user_id -m page", "metric 'page' is not a number"),
        ("redesign visits user_id -m total", "table 'visits' has no column 'total'"),
        ("redesign visits user_id -m id --control old", "has no group 'old'"),
        ("cheap_shipping visits user_id -m id", "no column for the attribute 'country'"),
    ]:
        assert complaint in shop.refusal("experiment", "report", *words.split())
    assert "no column for the attribute 'country'" in shop.finish(0, "experiment", "dye", "visits", "user_id")[1]
    assert shop.finish(0, "experiment", "dye", "visits", "user_id", "-a", "country=")[1] == ""
