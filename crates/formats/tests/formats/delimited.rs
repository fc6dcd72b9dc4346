//! Delimiters, quotes, line ends, titles and encodings.

use coppice_formats::{Format, ReadOptions};
use coppice_types::Value;
use rand::prelude::*;

use crate::{csv, load};

#[test]
fn every_way_of_saving_gives_the_same_table() {
    let utf16: Vec<u8> = "\u{feff}id\tname\r\n1\tAsh\r\n2\tÉlm\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 12] = [
        "id, name\n1, Ash\n2, \"Élm\"\n".as_bytes(),
        "id,name,\n1,Ash,\n2,Élm,\n".as_bytes(),
        "id,name\n1,Ash\n2,Élm".as_bytes(),
        "\u{feff}\"id\";\"name\"\r\n\"1\";\"Ash\"\r\n\"2\";\"Élm\"\r\n".as_bytes(),
        "id|name\r1|Ash\r\r2|Élm\r".as_bytes(),
        "\n\n id , name \n1,Ash\n,\n  \n2,Élm\n\n".as_bytes(),
        "Trees\nid,name\n1,Ash\n2,Élm\n".as_bytes(),
        "Trees,\n,\nid,name\n1,Ash\n2,Élm\n".as_bytes(),
        "Trees, shrubs, and more\n\nid,name\n1,Ash\n2,Élm\n".as_bytes(),
        "Trees, shrubs\nid;name\n1;Ash\n2;Élm\n".as_bytes(),
        "sep=;\nid;name\n1;Ash\n2;Élm\n".as_bytes(),
        &utf16,
    ];
    for file in files {
        let loaded = csv(file).unwrap();
        assert_eq!((loaded.names.join("|"), loaded.lines()), ("id|name".into(), vec!["1|Ash".into(), "2|Élm".into()]));
    }
}

#[test]
fn faults_name_the_line_where_they_start() {
    let cases: [(&[u8], &str); 11] = [
        (b"a,b\n1,\"x\ny\"\n2\n", "line 4: the row has 1 field, but the header has 2"),
        (b"a,b\r1,2\r\r3,4,5\r6,7\r", "line 4: the row has 3 fields, but the header has 2"),
        (b"a,b\n1,2,\n3,4,\n5,6,\n", "line 2: the row has 3 fields, but the header has 2"),
        (b"a,b\nw,x,y\nw,x,y\nw,x,y\n", "line 2: the row has 3 fields, but the header has 2"),
        (b"a,b\n1,2\n3,\"x\n4,y\n", "line 3: a quote opens and never closes"),
        (b"a,b\n1,\"x\n2,\"y\"\n", "line 2: a quote opens and never closes"),
        (b"a,\"b\n1,2\n", "line 1: a quote opens and never closes"),
        (b"a,b\n1,2\n3,caf\xe9\n", "line 3 is not UTF-8 text"),
        (b"a,b;c\n1,2;3\n", "both ',' and ';' could be the delimiter"),
        (b"a,b, A\n", "the file has more than one column named 'A'"),
        (b"\n\n", "the file has no header or rows"),
    ];
    for (file, message) in cases {
        assert_eq!(csv(file).unwrap_err(), message);
    }
}

#[test]
fn options_override_what_the_file_suggests() {
    let options = ReadOptions {
        delimiter: Some(b':'),
        skip_lines: Some(2),
        encoding: "latin1".parse().ok(),
        null_words: vec!["-".into()],
        ..ReadOptions::default()
    };
    let loaded = load(b"x:\"y\r\n1:2\r\n:b\ncaf\xe9:-\n-:\"-\"\n5\" nail:7", Format::CSV, options, &[]).unwrap();
    assert_eq!(loaded.names, ["column_1", "b"]);
    assert_eq!(loaded.lines(), ["café|NULL", "NULL|NULL", "5\" nail|7"]);
    assert_eq!(loaded.origins, [4, 5, 6]);
}

#[test]
fn skipping_reports_each_faulty_row_once() {
    let options = ReadOptions { skip_faulty_rows: true, ..ReadOptions::default() };
    let int = coppice_types::SqlType::INT;
    let loaded = load("a,b\n1,2\nx,y\n3\n4,5\n", Format::CSV, options, &[int.clone(), int]).unwrap();
    assert_eq!(loaded.lines(), ["1|2", "4|5"]);
    let expected = ["line 3, column 'a': 'x' is not a valid int", "line 4: the row has 1 field, but the header has 2"];
    assert_eq!(loaded.skipped, expected);
}

#[test]
fn quoted_line_breaks_survive_the_split_into_chunks() {
    for (seed, line_end) in ["\n", "\r\n", "\r"].into_iter().enumerate() {
        let mut random = StdRng::seed_from_u64(seed as u64);
        let (mut file, mut rows, mut origins, mut line) = (format!("a,b{line_end}"), Vec::new(), Vec::new(), 2);
        while file.len() < 2_500_000 {
            let pieces = ["\"", ",", line_end, "\u{feff}é", "some words of text", "\\"];
            let mut field = || (0..random.random_range(0..60)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
            let (quoted, bare): (String, String) = (field(), format!("\u{feff}{line}\""));
            file += &format!("{bare},\"{}\"{line_end}", quoted.replace('"', "\"\""));
            origins.push(line);
            line += 1 + quoted.matches(line_end).count() as u64;
            rows.push(vec![Value::from(bare), Value::from(quoted)]);
        }
        let loaded = csv(&file).unwrap();
        assert!(loaded.rows == rows && loaded.origins == origins, "seed {seed}");
        assert_eq!(csv(file + "1,\"open").unwrap_err(), format!("line {line}: a quote opens and never closes"));
    }
}

#[test]
fn a_doubtful_header_gets_a_notice() {
    let cases = [
        ("Values,\ncode,name\nA,Ash\n", "code|name", "took line 2 as the header, and skipped the title above it"),
        (
            "Place,Size\ncity,people\nOslo,7\nBern,1\n",
            "Place|Size",
            "took line 2 as a row, though it looks like a second header",
        ),
        ("1,Ash\n2,Elm\n", "1|Ash", "took line 1 as the header, though it looks like a row"),
        ("city,people\nOslo,7\nTotal,7\n", "city|people", "took line 3 as a row, though it looks like a total"),
        ("price\n$3.50\n$4\n", "price", "column 'price' stays text: '$3.50' has a unit"),
    ];
    for (file, names, notice) in cases {
        let loaded = csv(file).unwrap();
        assert_eq!((loaded.names.join("|").as_str(), loaded.notices[0].as_str()), (names, notice));
    }
    for file in ["name,\nAsh,1\nElm,2\n", "city,2023,2024\nOslo,NA,7\nBern,1,2\n", "city,people\nOslo,\nBern,1\n"] {
        let notices = csv(file).unwrap().notices;
        assert!(notices.iter().all(|notice| !notice.contains("header")), "{notices:?}");
    }
}

#[test]
fn a_file_with_no_header_has_the_expected_names_in_order() {
    let options = ReadOptions { has_no_header: true, expected_names: vec!["id".into()], ..ReadOptions::default() };
    let loaded = load("\n1,Ash\n2,Elm\n", Format::CSV, options, &[]).unwrap();
    assert_eq!((loaded.names.join("|"), loaded.lines().join(" ")), ("id|column_2".into(), "1|Ash 2|Elm".into()));
    assert_eq!((loaded.origins, loaded.notices), (vec![2, 3], vec![]));
}

#[test]
fn fields_are_those_that_the_library_alone_would_find() {
    let mut random = StdRng::seed_from_u64(3);
    let fields = [
        "x",
        "a\"b",
        "\"\"",
        "\"q\"",
        "\"a,b\"",
        "\"\"\"\"",
        "\"a\r\nb\"",
        "\"a\"\",\"",
        " \"é\"",
        &"long ".repeat(30),
    ];
    for _ in 0..200 {
        let end = ["\n", "\r\n", "\r"].choose(&mut random).unwrap();
        let rows: Vec<_> = (0..8).map(|_| [(); 3].map(|()| *fields.choose(&mut random).unwrap()).join(",")).collect();
        let body = rows.join(end) + if random.random() { end } else { "" };
        let (mut parser, mut rest, mut field, mut expected) =
            (csv_core::Reader::new(), body.as_bytes(), [0; 200], Vec::new());
        let mut length = 0;
        while expected.len() < 24 {
            let (result, read, written) = parser.read_field(rest, &mut field[length..]);
            (rest, length) = (&rest[read..], length + written);
            if matches!(result, csv_core::ReadFieldResult::Field { .. }) {
                expected.push(Value::from(str::from_utf8(&field[..std::mem::take(&mut length)]).unwrap()));
            }
        }
        assert_eq!(csv(format!("a,b,c{end}{body}")).unwrap().rows.concat(), expected, "{body:?}");
    }
}
