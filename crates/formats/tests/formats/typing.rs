//! The types that columns get, and the values that typed columns accept.

use coppice_formats::{Format, ReadOptions};
use coppice_types::SqlType;

use crate::{Loaded, csv, load};

/// A file with the cells, which are separated by bars, in its first column.
fn column(cells: &str, options: ReadOptions, ty: Option<SqlType>) -> Result<(Loaded, String), String> {
    let file: String = cells.split('|').map(|cell| format!("\"{cell}\",0\n")).collect();
    let loaded = load(format!("c,d\n{file}"), Format::CSV, options, ty.as_slice())?;
    let values = loaded.rows.iter().map(|row| row[0].to_string()).collect::<Vec<_>>().join("|");
    Ok((loaded, values))
}

#[test]
fn a_column_is_typed_only_if_nothing_is_lost() {
    let cases = [
        ("1|−20| 3 |NA|", "bigint", "1|-20|3|NULL|NULL"),
        ("1|18446744073709551615", "bigint unsigned", "1|18446744073709551615"),
        ("-1|18446744073709551615", "decimal(38,0)", "-1|18446744073709551615"),
        ("1|2.50|.5", "decimal(18,2)", "1.00|2.50|0.50"),
        ("1.099|2.500", "decimal(18,3)", "1.099|2.500"),
        ("0.12345678901234567890123", "decimal(38,23)", "0.12345678901234567890123"),
        ("1.5|1e-05|12E3", "double", "1.5|0.00001|12000"),
        ("3,50|1,250|1.099,00", "decimal(18,3)", "3.500|1.250|1099.000"),
        ("1,234.5|12,345", "decimal(18,1)", "1234.5|12345.0"),
        ("1,234,567|1,000", "bigint", "1234567|1000"),
        ("1 099,5|2 000", "decimal(18,1)", "1099.5|2000.0"),
        ("2024-02-29|2024/12/25|\\N", "date", "2024-02-29|2024-12-25|NULL"),
        ("25.12.2024|03.04.2024", "date", "2024-12-25|2024-04-03"),
        ("12/25/2024 1:05 PM|3/4/2024", "datetime", "2024-12-25 13:05:00|2024-03-04 00:00:00"),
        ("25 Dec 2024|March 4, 2024", "date", "2024-12-25|2024-03-04"),
        ("2013-01-01T10:00:00Z|2013-01-01T10:00:00+02:00", "datetime", "2013-01-01 10:00:00|2013-01-01 08:00:00"),
        ("9999-12-31 23:59:59.25", "datetime(2)", "9999-12-31 23:59:59.250000"),
    ];
    for (cells, ty, values) in cases {
        let (loaded, found) = column(cells, ReadOptions::default(), None).unwrap();
        assert_eq!((loaded.types[0].to_string().as_str(), found.as_str()), (ty, values), "{cells}");
    }
}

#[test]
fn anything_else_is_text_as_written() {
    let cases = [
        "1|007",
        "1|+2",
        "12E3|45",
        "yes|T",
        "NA|DE",
        "NA|NULL",
        "3.50|3,50",
        "1.2.3",
        "192.168.100.200",
        "555 123 456",
        "1|2024-01-01",
        "2023-02-29",
        "25/12/24",
        "25/12/2024|12/25/2024",
        "2024-01-01 10:00:00.123456789",
        "1e999|0.5",
        "2024-01-01 10:00Z|2024-01-01 10:00",
        "1234567890123456789012345678901234567891",
        "03/04/2024",
        "1,250",
        " a ",
    ];
    for cells in cases {
        let (loaded, found) = column(cells, ReadOptions::default(), None).unwrap();
        assert_eq!((&loaded.types[0], found.as_str()), (&SqlType::LONGTEXT, cells));
    }
}

#[test]
fn a_word_among_numbers_is_pointed_out() {
    assert_eq!(
        csv("id,name\n1,Ash\n2,7\nmany,Elm\n").unwrap().notices,
        ["column 'id' stays text because of 'many' on line 4"]
    );
}

#[test]
fn two_readings_get_a_warning_that_an_option_settles() {
    let file = "day;price\n03/04/2024;1.099\n";
    let expected = [
        "column 'day' stays text: '03/04/2024' could have the day or the month first",
        "column 'price' stays text: '1.099' could have a decimal point or a decimal comma",
    ];
    assert_eq!(csv(file).unwrap().notices, expected);
    for (format, mark, row) in [("%d/%m/%Y", ",", "2024-04-03|1099"), ("MM/DD/YYYY", ".", "2024-03-04|1.099")] {
        let options =
            ReadOptions { date_format: format.parse().ok(), decimal_mark: mark.parse().ok(), ..Default::default() };
        assert_eq!(load(file, Format::CSV, options, &[]).unwrap().lines(), [row]);
    }
}

#[test]
fn a_typed_column_takes_what_fits_exactly() {
    let money = SqlType::Decimal { precision: 6, scale: 2 };
    let cases = [
        (SqlType::INT, "007|+5|3.0|1e3|N/A|true", Ok("7|5|3|1000|NULL|1")),
        (SqlType::INT, "1|2.5", Err("line 3, column 'c': '2.5' would lose digits as int")),
        (SqlType::INT, "2147483648", Err("line 2, column 'c': '2147483648' is out of range for int")),
        (money.clone(), "1.099|3,5", Ok("1099.00|3.50")),
        (money.clone(), "1.099", Err("line 2, column 'c': '1.099' would lose digits as decimal(6,2)")),
        (money.clone(), "10000", Err("line 2, column 'c': '10000' is out of range for decimal(6,2)")),
        (
            money,
            "1,250",
            Err("line 2, column 'c': the column does not show whether '1,250' has a decimal point or a decimal comma"),
        ),
        (SqlType::Date, "03/04/2024|25/04/2024|2024-01-01 00:00", Ok("2024-04-03|2024-04-25|2024-01-01")),
        (
            SqlType::Date,
            "03/04/2024",
            Err("line 2, column 'c': the column does not show whether '03/04/2024' has the day or the month first"),
        ),
        (SqlType::Date, "2024-01-01 10:00", Err("line 2, column 'c': '2024-01-01 10:00' would lose digits as date")),
        (SqlType::Time(0), "1:02:03.5", Err("line 2, column 'c': '1:02:03.5' would lose digits as time")),
        (SqlType::VarChar(2), "NA|éé", Ok("NA|éé")),
        (SqlType::VarChar(2), "abc", Err("line 2, column 'c': 'abc' is too long for varchar(2)")),
    ];
    for (ty, cells, expected) in cases {
        let found = column(cells, ReadOptions::default(), Some(ty)).map(|(_, values)| values);
        assert_eq!(found.as_deref().map_err(String::as_str), expected);
    }
}

#[test]
fn the_last_row_of_a_long_file_settles_the_first() {
    let filler = format!("1.099;03/04/2024;{}\n", "x".repeat(500)).repeat(5000);
    let file = format!("n;day;note\n{filler}3,5;25/12/2024;\n");
    let types = [SqlType::Decimal { precision: 18, scale: 1 }, SqlType::Date, SqlType::LONGTEXT];
    for given in [&types[..], &[]] {
        let loaded = load(&file, Format::CSV, ReadOptions::default(), given).unwrap();
        assert_eq!(loaded.types, types);
        assert!(loaded.lines()[0].starts_with("1099.0|2024-04-03|"));
    }
}
