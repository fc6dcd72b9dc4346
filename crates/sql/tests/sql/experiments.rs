//! `experiment_hash` and `experiment_dye`.

use coppice_experiments_tables::{EXAMPLE, SCHEMA};
use coppice_sql::Session;

use crate::support::{TestEngine, error_code, run, try_run};

/// The example experiments, and users numbered from 0 to 199.
fn example(engine: &TestEngine) -> Session {
    let mut session = engine.session();
    let users = "CREATE TABLE users (id BIGINT PRIMARY KEY, country CHAR(2), paid BOOLEAN, hidden BINARY(2));
        INSERT INTO users WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 199)
        SELECT i, 'CA', i % 2, NULL FROM n";
    for statement in [SCHEMA, EXAMPLE, users].into_iter().flat_map(|script| script.split_terminator(";\n")) {
        run(&mut session, statement);
    }
    session
}

#[test]
fn the_hash_takes_any_value_as_text() {
    let engine = TestEngine::new();
    let mut session = engine.session();
    let same =
        "SELECT experiment_hash('s', 42) = experiment_hash('s', '42', 2), experiment_hash('s', 42, 1) * 1000 % 1";
    assert_eq!(run(&mut session, same), ["1 0"]);
    let nulls = "SELECT experiment_hash('s', 'a', 3), experiment_hash(NULL, 'a'), experiment_hash('s', 'a', NULL)";
    assert_eq!(run(&mut session, nulls), ["NULL NULL NULL"]);
    assert_eq!(error_code(&mut session, "SELECT experiment_hash('s')"), 1582);
}

#[test]
fn dyeing_follows_the_hash() {
    let engine = TestEngine::new();
    let mut session = example(&engine);
    let by_hash = "SELECT id, IF(experiment_hash('green_button', id) < 0.5, 'control', 'green'),
            ROUND(experiment_hash('green_button', id) * 10000)
        FROM users WHERE experiment_hash('layer:traffic', id) < 0.9 AND experiment_hash('layer:checkout', id) < 0.5
        ORDER BY 1";
    let dyed = "SELECT unit, d.group, bucket FROM experiment_dye('users', 'id') d
        WHERE experiment = 'green_button' ORDER BY 1";
    let dyed = run(&mut session, dyed);
    assert!(dyed.len() > 50);
    assert_eq!(dyed, run(&mut session, by_hash));
}

#[test]
fn columns_stand_for_attributes() {
    let engine = TestEngine::new();
    let mut session = example(&engine);
    run(&mut session, "INSERT INTO experiment_targets VALUES ('neural_ranking', 'premium', '=', 'true')");
    run(&mut session, "INSERT INTO experiment_whitelist VALUES ('redesign', '7', 'new')");
    let odd =
        "SELECT DISTINCT unit % 2 FROM experiment_dye('users', 'id', '-e', 'neural_ranking', '-a', 'premium=paid')";
    assert_eq!(run(&mut session, odd), ["1"]);
    assert_eq!(session.warning_count(), 0);
    assert_eq!(
        run(&mut session, "SELECT * FROM experiment_dye('users', 'id') WHERE bucket IS NULL"),
        ["7 redesign new NULL"]
    );
    assert_eq!(session.warning_count(), 1);
}

#[test]
fn bad_calls_are_refused() {
    let engine = TestEngine::new();
    let mut session = example(&engine);
    run(&mut session, "CREATE VIEW few AS SELECT id FROM users");
    for (arguments, complaint) in [
        ("'users'", "required arguments"),
        ("'users', NULL", "Incorrect arguments"),
        ("'nobody', 'id'", "doesn't exist"),
        ("'few', 'id'", "dyeing a view"),
        ("'users', 'name'", "has no column 'name'"),
        ("'users', 'hidden'", "holds bytes"),
        ("'users', 'id', 'HEAD'", "HEAD has no experiment tables"),
        ("'users', 'id', '--at', 'noon'", "expected now, any, or a time"),
        ("'users', 'id', '-a', 'age=paid'", "uses an attribute 'age'"),
    ] {
        let error = try_run(&mut session, &format!("SELECT * FROM experiment_dye({arguments})")).unwrap_err();
        assert!(error.message().contains(complaint), "{error}");
    }
    run(&mut session, "UPDATE experiments SET traffic = 2 WHERE name = 'redesign'");
    let error = try_run(&mut session, "SELECT * FROM experiment_dye('users', 'id')").unwrap_err();
    assert!(error.message().contains("experiments ('redesign'): traffic is 2"), "{error}");
}
