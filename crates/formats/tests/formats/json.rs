//! JSON Lines and JSON documents.

use coppice_formats::{Format, ReadOptions};

use crate::{Loaded, load};

fn json(text: &str, format: Format) -> Result<Loaded, String> {
    load(text, format, ReadOptions::default(), &[])
}

#[test]
fn columns_are_all_keys_and_strings_stay_text() {
    let file = r#"{"n":1.099,"s":"12","t":true,"mixed":1}

        {"doc":{"b":[1],"a":null},"s":"2024-01-01","n":12345678901234567890123,"mixed":"caf\u00e9"}
        {"doc":"word","t":false}"#;
    let loaded = json(file, Format::JsonLines).unwrap();
    assert_eq!(loaded.names, ["n", "s", "t", "mixed", "doc"]);
    assert_eq!(loaded.type_names(), "decimal(38,3) longtext tinyint(1) longtext json");
    let second = r#"12345678901234567890123.000|2024-01-01|NULL|café|{"a": null, "b": [1]}"#;
    assert_eq!(loaded.lines(), ["1.099|12|1|1|NULL", second, "NULL|NULL|0|NULL|\"word\""]);
    assert_eq!(loaded.origins, [1, 3, 4]);
}

#[test]
fn either_layout_is_read_under_either_name() {
    for format in [Format::Json, Format::JsonLines] {
        for file in ["{\"a\":1}\n{\"a\":2}", " [{\"a\":1}, {\"a\":2}]"] {
            assert_eq!(json(file, format).unwrap().lines(), ["1", "2"]);
        }
    }
}

#[test]
fn a_long_document_is_read_in_chunks() {
    let rows: Vec<_> =
        (0..20_000).map(|id| format!("{{\n\"id\": -{id}.5e0, \"note\": \"],{}\"}}", "é".repeat(id % 90))).collect();
    for file in [format!("[{}]", rows.join(",\n")), format!("{{ \"rows\" : [{}] }}\n", rows.join(",\n"))] {
        let loaded = json(&file, Format::Json).unwrap();
        assert_eq!((loaded.rows.len(), loaded.origins[19_999]), (20_000, 39_999));
    }
}

#[test]
fn faults_name_their_line() {
    let cases = [
        (Format::JsonLines, "{\"a\":1}\n{\"a\":\n", "line 2: not a valid JSON row: EOF while parsing a value"),
        (
            Format::JsonLines,
            "{\"a\":1}\n[1]\n",
            "line 2: not a valid JSON row: invalid type: sequence, expected an object",
        ),
        (Format::JsonLines, "{\"a\":1,\"a\":2}\n", "line 1: the key 'a' is repeated"),
        (Format::Json, "[{\"a\":1},\n{\"a\":2}", "line 2: the JSON document ends too soon"),
        (
            Format::Json,
            "[{\"a\":1},\n{\n\"a\":x}]",
            "line 3: not a valid JSON row: expected a value; JSON has no NaN, Infinity or comments",
        ),
        (Format::Json, "[1]", "line 1: expected one array of objects, alone or as {\"rows\": [...]}"),
    ];
    for (format, file, message) in cases {
        assert_eq!(json(file, format).unwrap_err(), message);
    }
}
