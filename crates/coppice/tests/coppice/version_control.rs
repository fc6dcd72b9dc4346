use insta::assert_snapshot;

use crate::support::Shop;

/// `main` and `sale` have each changed the prices; `sale` is a conflict away if `clashes`.
pub fn diverged(clashes: bool) -> Shop {
    let shop = Shop::new();
    shop.sql("CREATE TABLE price (id INT PRIMARY KEY, cents INT, note VARCHAR(20))");
    shop.commit_sql("INSERT INTO price VALUES (1, 100, 'old'), (2, 200, 'old'), (3, 300, NULL)", "base");
    shop.run(&["checkout", "-b", "sale"]);
    shop.commit_sql("UPDATE price SET cents = 90, note = 'sale' WHERE id = 1; DELETE FROM price WHERE id = 3; INSERT INTO price VALUES (4, 400, 'a\\nb')", "theirs");
    shop.run(&["checkout", "main"]);
    shop.commit_sql(&format!("UPDATE price SET cents = cents + 10 WHERE id = {}", if clashes { 1 } else { 2 }), "ours");
    shop
}

#[test]
fn a_diff_shows_rows_counts_and_patches() {
    let shop = diverged(false);
    assert_snapshot!(shop.run(&["diff", "main...sale"]), @r"
    diff --coppice a/price b/price
    --- a/price
    +++ b/price
    +---+----+-------+------+
    |   | id | cents | note |
    +---+----+-------+------+
    | < | 1  | 100   | old  |
    | > | 1  | 90    | sale |
    | - | 3  | 300   | NULL |
    | + | 4  | 400   | a\nb |
    +---+----+-------+------+
    ");
    assert_snapshot!(shop.run(&["diff", "main...sale", "--stat"]), @r"
    diff --coppice a/price b/price
    --- a/price
    +++ b/price
    1 Row Unmodified (33.33%)
    1 Row Added (33.33%)
    1 Row Deleted (33.33%)
    1 Row Modified (33.33%)
    3 Cells Added (33.33%)
    3 Cells Deleted (33.33%)
    2 Cells Modified (22.22%)
    (3 Row Entries vs 3 Row Entries)
    ");
    assert_snapshot!(shop.run(&["diff", "main", "sale", "price", "-r", "csv", "--where", "to_cents < 400"]), @r"
    diff_type,from_id,from_cents,from_note,to_id,to_cents,to_note
    modified,1,100,old,1,90,sale
    modified,2,210,old,2,200,old
    ");
    assert_snapshot!(shop.run(&["diff", "main...sale", "-r", "json", "--limit", "2"]), @r#"
    {"tables":[{"name":"price","schema_diff":[],"data_diff":[{"from_row":{"id":1,"cents":100,"note":"old"},"to_row":{"id":1,"cents":90,"note":"sale"}},{"from_row":{"id":3,"cents":300},"to_row":{}}]}]}
    "#);

    let patch = shop.run(&["diff", "main", "sale", "-r", "sql"]);
    assert_eq!(shop.refusal(&["diff", "--exit-code", "--name-only", "sale"]), "price\n");
    shop.sql(&patch);
    assert_eq!(shop.run(&["diff", "--exit-code", "sale"]), "");
}

#[test]
fn a_diff_shows_changes_to_schemas() {
    let shop = diverged(false);
    shop.sql(
        "ALTER TABLE price DROP COLUMN note, ADD COLUMN unit CHAR(3) DEFAULT 'eur'; CREATE VIEW cheap AS SELECT 1",
    );
    assert_snapshot!(shop.run(&["diff", "--limit", "1"]), @r"
    diff --coppice a/price b/price
    --- a/price
    +++ b/price
     CREATE TABLE `price` (
       `id` int NOT NULL,
       `cents` int DEFAULT NULL,
    -  `note` varchar(20) DEFAULT NULL,
    +  `unit` char(3) DEFAULT 'eur',
       PRIMARY KEY (`id`)
     ) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_0900_bin;
    +---+----+-------+------+------+
    |   | id | cents | unit | note |
    +---+----+-------+------+------+
    | < | 1  | 100   |      | old  |
    | > | 1  | 100   | eur  |      |
    +---+----+-------+------+------+
    diff --coppice a/cheap b/cheap
    added view
    +CREATE VIEW `cheap` AS SELECT 1;
    ");
}

#[test]
fn cells_are_coloured_only_where_they_changed() {
    let output = diverged(false).command(&["diff", "HEAD~", "HEAD"]).env("CLICOLOR_FORCE", "1").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("| 2  | \x1b[1m\x1b[32m210\x1b[0m   | old  |"), "{text:?}");
}

#[test]
fn a_clean_merge_combines_cells() {
    let shop = diverged(false);
    assert_snapshot!(shop.run(&["merge", "--preview", "sale"]), @r"
    price | modified: 1 row added(+), 1 row modified(*), 1 row deleted(-)
    The merge would be clean.
    ");
    shop.run(&["merge", "sale"]);
    assert_eq!(shop.sql("SELECT id, cents FROM price ORDER BY id"), "id,cents\n1,90\n2,210\n4,400\n");
    assert_eq!(shop.run(&["merge", "sale"]), "Everything up-to-date\n");
    shop.run(&["checkout", "sale"]);
    assert!(shop.run(&["merge", "main"]).starts_with("Fast-forward\n"));
}

#[test]
fn a_conflict_stops_the_merge_with_nothing_lost() {
    let shop = diverged(true);
    assert_snapshot!(shop.refusal(&["merge", "sale"]), @r"
    CONFLICT (content): Merge conflict in price (1 row)
    Error: automatic merge failed; 1 table unmerged
    Hint: See `coppice conflicts cat .`, settle them with `coppice conflicts resolve` or SQL, then run `coppice merge --continue`; or undo it with `coppice merge --abort`.
    ");
    assert_snapshot!(shop.run(&["conflicts", "cat", "."]), @r"
    price
    +---+--------+----+-------+------+
    |   |        | id | cents | note |
    +---+--------+----+-------+------+
    |   | base   | 1  | 100   | old  |
    | * | ours   | 1  | 110   | old  |
    | * | theirs | 1  | 90    | sale |
    +---+--------+----+-------+------+
    ");
    assert_snapshot!(shop.refusal(&["commit", "-am", "too early"]), @r"
    Error: there are unresolved conflicts or constraint violations in: price
    Hint: `coppice conflicts cat .` shows them and `coppice conflicts resolve` settles them; `coppice status` tells how to abort.
    ");
    shop.run(&["merge", "--abort"]);
    assert_eq!(shop.sql("SELECT id, cents FROM price ORDER BY id"), "id,cents\n1,110\n2,200\n3,300\n");

    shop.refusal(&["merge", "sale"]);
    shop.run(&["conflicts", "resolve", "--ours", "--cells", "price"]);
    shop.run(&["commit", "-m", "merged"]);
    assert_eq!(
        shop.sql("SELECT * FROM price AS OF 'HEAD' WHERE id < 4 ORDER BY id"),
        "id,cents,note\n1,110,sale\n2,200,old\n"
    );
    assert_eq!(
        shop.run(&["merge-base", "main", "sale"])[..32],
        shop.run(&["log", "--oneline", "-n", "1", "sale"])[..32]
    );
}

#[test]
fn status_follows_staging() {
    let shop = diverged(false);
    shop.sql("UPDATE price SET cents = 0; CREATE TABLE extra (n INT)");
    shop.run(&["add", "price"]);
    shop.sql("DELETE FROM price");
    assert_snapshot!(shop.run(&["status"]), @r#"
    On branch main

    Changes to be committed:
      (use "coppice reset <table>..." to unstage)
    	modified:         price

    Changes not staged for commit:
      (use "coppice add <table>" to stage, or "coppice checkout <table>" to discard)
    	modified:         price

    Untracked tables:
      (use "coppice add <table>" to include in what will be committed)
    	new table:        extra
    "#);
    shop.run(&["checkout", "price"]);
    assert_eq!(shop.sql("SELECT sum(cents) AS s, count(*) AS n FROM price"), "s,n\n0,3\n");
    shop.run(&["reset", "--hard"]);
    assert_eq!(shop.run(&["clean"]), "Dropped extra\n");
    assert_eq!(shop.run(&["status"]), "On branch main\nnothing to commit, working tree clean\n");
}

#[test]
fn uncommitted_work_is_carried_or_refused_but_never_dropped() {
    let shop = diverged(false);
    shop.sql("UPDATE price SET note = 'draft'");
    for words in [&["checkout", "sale"][..], &["merge", "sale"], &["cherry-pick", "sale"], &["rm", "price"]] {
        assert!(
            shop.refusal(words).contains("uncommitted changes would be overwritten in: price\nHint: Commit them"),
            "{words:?}"
        );
    }
    shop.run(&["checkout", "-b", "draft"]);
    shop.run(&["stash"]);
    assert_eq!(shop.run(&["diff"]), "");
    shop.run(&["stash", "pop"]);
    assert_eq!(shop.sql("SELECT DISTINCT note FROM price"), "note\ndraft\n");
    assert_eq!(shop.sql("SELECT count(*) AS n FROM price AS OF 'main' WHERE note = 'draft'"), "n\n0\n");
}

#[test]
fn refusals_name_the_next_step() {
    let shop = diverged(false);
    let refusals = [
        &["checkout", "prices"][..],
        &["diff", "mian"],
        &["show", "HEAD~9"],
        &["branch", "-d", "sale"],
        &["branch", "a b"],
        &["commit", "-m", "x"],
    ];
    assert_snapshot!(refusals.map(|words| shop.refusal(words)).concat(), @r"
    Error: no branch or added table is named 'prices'
    Hint: Make the branch with `coppice checkout -b prices`.
    Error: unknown revision 'mian': no branch, tag or commit has that name
    Hint: `coppice branch`, `coppice tag` and `coppice log` list the revisions.
    Error: revision 'HEAD~9' names a parent that the commit does not have
    Hint: `coppice branch`, `coppice tag` and `coppice log` list the revisions.
    Error: branch 'sale' has commits or uncommitted changes that this branch lacks
    Hint: Merge it first, or discard its work with `coppice branch -D sale`.
    Error: 'a b' is not a valid name for a branch or tag
    Hint: A name has no spaces, `..` or any of ~^:?*[\, and does not start with `-` or `.`.
    Error: nothing to commit
    Hint: Stage changes with `coppice add TABLE`, or commit them all with `-A`.
    ");
    assert!(Shop::bare().refusal(&["status"]).contains("Make one with `coppice init`"));
    assert!(Shop::bare().refusal(&["init"]).contains("coppice init --name"));
    assert!(shop.refusal(&["no-such-command"]).contains("Usage"));
}

#[test]
fn a_protected_branch_takes_only_merges() {
    let shop = diverged(false);
    shop.run(&["branch", "--protect", "main"]);
    for words in [&["sql", "-q", "DELETE FROM price"][..], &["reset", "--hard", "HEAD~"], &["revert", "HEAD"]] {
        assert!(shop.refusal(words).contains("branch 'main' is protected"), "{words:?}");
    }
    shop.run(&["merge", "sale"]);
}

#[test]
fn the_demo_runs_the_main_job() {
    let shop = Shop::bare();
    assert!(shop.run(&["demo", "--daily-flights", "12"]).contains("(4,380 Row Entries vs 4,380 Row Entries)"));
    let csv = std::fs::read_to_string(shop.path().join("coppice-demo/flights.csv")).unwrap();
    let delays = csv.lines().filter_map(|line| line.rsplit(',').next().unwrap().parse::<i64>().ok());
    let query = ["sql", "-r", "csv", "-q", "SELECT sum(dep_delay) AS s, sum(dest = 'IAD') AS n FROM flights"];
    let output = shop.command(&query).current_dir(shop.path().join("coppice-demo")).output().unwrap();
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        format!("s,n\n{},0\n", delays.map(|delay| delay.max(0)).sum::<i64>())
    );
    assert!(shop.refusal(&["demo"]).contains("cannot make coppice-demo"));
}
