//! Workbooks as people make them.

use coppice_formats::{Format, ReadOptions};
use rust_xlsxwriter::{ExcelDateTime, Format as Style, Formula, Workbook};

use crate::load;

/// A title, an empty first column, an empty row, and a second sheet.
fn report() -> Vec<u8> {
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().set_name("Sales").unwrap();
    let styled = |format: &str| Style::new().set_num_format(format);
    sheet.write(0, 1, "Sales in 2024").unwrap();
    sheet.write_row(2, 1, ["zip", "price", "day", "at", "paid", "n"]).unwrap();
    for (row, zip, price, day) in [(3, "00731", 3.5, "2024-12-25"), (5, "10001", 1099.0, "2024-03-04")] {
        sheet.write(row, 1, zip).unwrap().write(row, 2, price).unwrap().write(row, 5, row == 3).unwrap();
        sheet.write_with_format(row, 3, ExcelDateTime::parse_from_str(day).unwrap(), &styled("dd/mm/yyyy")).unwrap();
        sheet.write_with_format(row, 4, 0.75, &styled("hh:mm")).unwrap();
    }
    sheet.write(3, 6, Formula::new("1+1").set_result("2")).unwrap().write(5, 6, "NA").unwrap();
    workbook.add_worksheet().set_name("Notes").unwrap().write_column(0, 0, ["note", "=hello"]).unwrap();
    workbook.save_to_buffer().unwrap()
}

#[test]
fn a_sheet_follows_the_rules_of_text() {
    let loaded = load(report(), Format::Xlsx, ReadOptions::default(), &[]).unwrap();
    assert_eq!(loaded.names, ["zip", "price", "day", "at", "paid", "n"]);
    assert_eq!(loaded.type_names(), "longtext decimal(18,1) date longtext tinyint(1) bigint");
    assert_eq!(loaded.lines(), ["00731|3.5|2024-12-25|18:00:00|1|2", "10001|1099.0|2024-03-04|18:00:00|0|NULL"]);
    assert_eq!(loaded.origins, [4, 6]);
    let notices =
        ["read the sheet 'Sales', and not: Notes", "took row 3 as the header, and skipped the title above it"];
    assert_eq!(loaded.notices[..2], notices);
}

#[test]
fn options_choose_the_sheet_and_its_first_row() {
    let lines = |options| load(report(), Format::Xlsx, options, &[]).map(|loaded| loaded.lines());
    let sheet = |name: &str| ReadOptions { sheet: Some(name.into()), ..ReadOptions::default() };
    assert_eq!(lines(sheet("notes")).unwrap(), ["=hello"]);
    assert_eq!(lines(ReadOptions { has_no_header: true, ..sheet("Notes") }).unwrap(), ["note", "=hello"]);
    assert_eq!(lines(ReadOptions { skip_lines: Some(3), ..sheet("Sales") }).unwrap().len(), 1);
    assert_eq!(lines(sheet("Costs")).unwrap_err(), "the workbook has no sheet 'Costs'; it has: Sales, Notes");
}

#[test]
fn a_value_that_does_not_fit_is_refused_by_its_row() {
    let refusal = load(report(), Format::Xlsx, ReadOptions::default(), &[coppice_types::SqlType::Date]).unwrap_err();
    assert_eq!(refusal, "row 4, column 'zip': '00731' is not a valid date");
}
