"""Commits, branches, diffs, merges and remotes."""

import pickle
import subprocess

import coppicedb
import pytest


def diverge(db, ours, theirs):
    db.checkout("sale", create=True)
    db.sql(theirs)
    db.commit("Theirs")
    db.checkout("main")
    db.sql(ours)
    return db.commit("Ours")


@pytest.fixture
def conflicted(db):
    diverge(db, "UPDATE price SET cents = 1 WHERE id = 1", "UPDATE price SET cents = 2, item = 'chai' WHERE id = 1")
    return db


def first_row(db):
    return next(iter(db.table("price")))


def test_a_commit_takes_every_change_and_any_message(db):
    db.sql("CREATE TABLE other (a INT); DELETE FROM price")
    assert [name for name, *_ in db.status()] == ["other", "price"]
    commit = db.commit("--amend\n\n'it' = ?", author="Bo <bo@example.com>")
    newest, before, _ = db.log()
    assert (*newest[:3], newest[4]) == (commit, "Bo", "bo@example.com", "--amend\n\n'it' = ?")
    assert (before[1], list(db.status())) == ("Ann", [])
    with pytest.raises(coppicedb.OperationalError, match="nothing to commit"):
        db.commit("Again")
    assert db.commit("Again", allow_empty=True) != commit


def test_checkout_affects_one_object_and_never_discards_a_table(db, binary):
    db.checkout("sale", create=True)
    db.sql("DELETE FROM price")
    for name in ["price", ".", "-b"]:
        with pytest.raises(coppicedb.OperationalError, match="no branch named"):
            db.checkout(name)
    with pytest.raises(coppicedb.OperationalError, match="not a valid name"):
        db.branch("-D", "main")
    assert (db.current_branch, coppicedb.open("shop").current_branch) == ("sale", "main")
    assert list(coppicedb.open("shop", revision="sale").table("price")) == []
    assert "* main" in subprocess.check_output([binary, "branch"], cwd="shop", text=True)


def test_a_tag_opens_for_reading(db):
    db.tag("v1", message="First")
    db.sql("DELETE FROM price")
    old = coppicedb.open("shop", revision="v1")
    assert (old.current_branch, first_row(old)) == (None, (1, "tea", 300))
    assert list(db.table("price", "v1")) == list(old.table("price"))
    with pytest.raises(coppicedb.OperationalError, match="read-only"):
        old.write("copy", old.table("price"))
    with pytest.raises(coppicedb.OperationalError, match="unknown revision 'v2'"):
        coppicedb.open("shop", revision="v2")


def test_a_diff_has_each_tables_rows_as_they_were(db):
    db.sql("UPDATE price SET cents = 1 WHERE id = 2; CREATE TABLE `a``b` (x INT); INSERT INTO `a``b` VALUES (1), (1)")
    diff = db.diff()
    db.sql("DELETE FROM price")
    assert list(diff.stat) == [("a`b", 2, 0, 0), ("price", 0, 1, 0)]
    assert diff["price"].to_polars()["from_cents", "to_cents", "diff_type"].rows() == [(450, 1, "modified")]
    assert (list(diff), list(db.diff(table="a`b"))) == (["a`b", "price"], ["a`b"])
    assert list(db.table("a`b")) == [(1,), (1,)]


def test_a_merge_joins_cells(db):
    ours = diverge(db, "UPDATE price SET cents = 1 WHERE id = 1", "UPDATE price SET item = 'chai' WHERE id < 3")
    assert list(db.diff("main...sale")["price"].to_polars()["from_cents"]) == [300, 450]
    merged = db.merge("sale", message="Join")
    assert merged != ours and db.merge("sale") == merged
    assert (first_row(db), next(iter(db.log()))[-1]) == ((1, "chai", 1), "Join")


def test_a_conflict_shows_its_rows_and_changes_nothing(conflicted):
    with pytest.raises(coppicedb.MergeConflictError) as caught:
        conflicted.merge("sale")
    rows = caught.value.conflicts["coppice_conflicts_price"].to_polars()
    assert rows["base_cents", "our_cents", "their_cents"].rows() == [(300, 1, 2)]
    assert (first_row(conflicted), list(conflicted.status())) == ((1, "tea", 1), [])
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(("side", "cents"), [("ours", 1), ("theirs", 2)])
def test_a_preferred_side_wins_only_the_cells_in_conflict(conflicted, side, cents):
    conflicted.sql("CREATE TABLE draft (a INT)")
    conflicted.merge("sale", prefer=side, message="Settle")
    assert (first_row(conflicted), next(iter(conflicted.log()))[-1]) == ((1, "chai", cents), "Settle")
    assert (list(conflicted.log("main..sale")), list(conflicted.diff())) == ([], ["draft"])


def test_a_conflict_is_resolved_by_hand_in_a_transaction(conflicted):
    with conflicted.transaction():
        with pytest.raises(coppicedb.MergeConflictError):
            conflicted.merge("sale")
        conflicted.sql("UPDATE price SET cents = 3 WHERE id = 1; DELETE FROM coppice_conflicts_price")
        conflicted.commit("Add them up")
    assert (first_row(conflicted), list(conflicted.log("main..sale"))) == ((1, "tea", 3), [])


@pytest.mark.parametrize(
    ("ours", "theirs", "listing"),
    [
        ("ALTER TABLE price ADD a INT", "ALTER TABLE price ADD a TEXT", "coppice_schema_conflicts"),
        ("ALTER TABLE price ADD UNIQUE (item)", "UPDATE price SET item = 'tea'", "coppice_constraint_violations_price"),
    ],
)
def test_no_side_settles_schemas_or_constraints(db, ours, theirs, listing):
    head = diverge(db, ours, theirs)
    with pytest.raises(coppicedb.MergeConflictError) as caught:
        db.merge("sale", prefer="theirs")
    assert list(caught.value.conflicts) == [listing] and list(caught.value.conflicts[listing])
    assert (next(iter(db.log()))[0], list(db.status())) == (head, [])


@pytest.fixture
def copy(db):
    db.add_remote("origin", "shared")
    db.push()
    with coppicedb.clone("shared", "copy") as copy:
        yield copy


def test_changes_travel_through_a_remote(db, copy):
    db.sql("UPDATE price SET cents = 1 WHERE id = 1")
    ours = db.commit("Ours")
    db.branch("sale")
    db.push()
    db.push(branch="sale")
    copy.sql("UPDATE price SET item = 'chai' WHERE id = 1")
    copy.commit("Theirs")
    with pytest.raises(coppicedb.OperationalError, match="main"):
        copy.push()
    copy.fetch()
    assert [commit for commit, *_ in copy.log("main..origin/main")] == [ours]
    merged = copy.pull()
    copy.push()
    assert (db.pull("origin", "main"), first_row(db)) == (merged, (1, "chai", 1))
    copy.checkout("sale")
    assert first_row(copy) == (1, "tea", 1)


def test_a_pull_meets_conflicts_as_a_merge_does(db, copy):
    for cents, repository in enumerate([db, copy]):
        repository.sql("UPDATE price SET cents = ?", [cents])
        repository.commit("Change")
        repository.push(force=True)
    with pytest.raises(coppicedb.MergeConflictError):
        db.pull()
    assert first_row(db) == (1, "tea", 0)
    db.pull(prefer="theirs")
    assert first_row(db) == (1, "tea", 1)


def test_a_clone_may_be_shallow_or_lazy(db, copy):
    assert len(list(coppicedb.clone("shared", "shallow", depth=1).log())) == 1
    assert list(coppicedb.clone("shared", "lazy", lazy=True).table("price")) == list(db.table("price"))
    for arguments, message in [(("absent", "new"), "absent"), (("shared", "copy"), "already")]:
        with pytest.raises(coppicedb.OperationalError, match=message):
            coppicedb.clone(*arguments)
