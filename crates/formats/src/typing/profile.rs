//! What a whole column holds, and the type and spelling that follow from it.

use coppice_types::{Decimal, SqlType};

use super::date::{DayOrder, Moment, plain_date, plain_datetime};
use super::number::{Numeral, Short};
use super::{CellKind, Column, Rules, Spelling};
use crate::{DecimalMark, Notice, Places};

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const ORDERS: [DayOrder; 2] = [DayOrder::DayFirst, DayOrder::MonthFirst];
/// MySQL's limit.
const DECIMAL_SCALE_MAX: usize = 30;
/// Up to this many words among numbers or dates may be slips, and are worth a notice.
const WORDS_MAX: u64 = 20;
const SHOWN_CHARACTERS: usize = 40;

/// Facts about a column. Each is set by any one value, so that the profiles of chunks merge by union.
#[derive(Clone, Copy, Default)]
struct Facts(u32);

impl Facts {
    const NOT_NUMBER: u32 = 1 << 0;
    const NOT_DATE: u32 = 1 << 1;
    const NOT_TRUTH: u32 = 1 << 2;
    const STRING: u32 = 1 << 3;
    const DOCUMENT: u32 = 1 << 4;
    const COMMA: u32 = 1 << 5;
    const CLOCK: u32 = 1 << 6;
    const WITH_OFFSET: u32 = 1 << 7;
    const WITHOUT_OFFSET: u32 = 1 << 8;
    const NOT_UTC: u32 = 1 << 9;
    /// Shifted by a `DayOrder`.
    const NOT_IN_ORDER: u32 = 1 << 10;

    // Of the numbers under one decimal mark.
    const OTHER_MARK: u32 = 1 << 12;
    const NEGATIVE: u32 = 1 << 13;
    const BEYOND_SIGNED: u32 = 1 << 14;
    const BEYOND_UNSIGNED: u32 = 1 << 15;
    const BEYOND_DOUBLE: u32 = 1 << 16;
    const EXPONENT: u32 = 1 << 17;
    const RESEMBLES_CODE: u32 = 1 << 18;
    const MEASUREMENT: u32 = 1 << 19;

    fn add_if(&mut self, facts: u32, holds: bool) {
        self.0 |= if holds { facts } else { 0 };
    }

    fn has(self, facts: u32) -> bool {
        self.0 & facts == facts
    }
}

/// A column's numbers under one decimal mark.
#[derive(Clone, Copy, Default)]
struct Numbers {
    facts: Facts,
    whole_digits: usize,
    scale: usize,
}

#[derive(Clone, Default)]
pub(crate) struct Profile {
    /// A new column with many words is plainly text. A typed one needs its spelling in spite of them.
    stops_at_text: bool,
    facts: Facts,
    /// Under each of `MARKS`.
    numbers: [Numbers; 2],
    fraction_digits: u8,
    /// The first value with two readings.
    doubtful: Option<String>,
    /// The numbers and dates that were looked at, and the other values.
    typed_count: u64,
    word_count: u64,
    /// The first of the other values, and its origin.
    first_word: Option<(String, u64)>,
}

impl Profile {
    pub(crate) fn for_new_column() -> Self {
        Self { stops_at_text: true, ..Self::default() }
    }

    pub(crate) fn for_typed_column() -> Self {
        Self::default()
    }

    pub(crate) fn observe(&mut self, cells: Column<'_>, origins: &[u64], rules: &Rules) {
        let kinds = (0..cells.row_count).fold(0_u8, |kinds, row| kinds | 1 << cells.kind(row) as u8);
        let has = |kind: CellKind| kinds & 1 << kind as u8 != 0;
        self.facts.add_if(Facts::NOT_TRUTH, kinds & !(1 << CellKind::Null as u8 | 1 << CellKind::Truth as u8) != 0);
        self.facts.add_if(Facts::DOCUMENT, has(CellKind::Document));
        self.facts.add_if(Facts::STRING, has(CellKind::String));
        let mut row = 0;
        while !(self.stops_at_text && (self.word_count >= WORDS_MAX || self.facts.has(Facts::STRING))) {
            if !rules.is_overridden {
                row = self.observe_plain(cells, row);
            }
            let Some(origin) = origins.get(row) else { break };
            if cells.kind(row) != CellKind::Null {
                self.observe_any(cells.text(row).trim_ascii(), cells.kind(row), *origin, rules);
            }
            row += 1;
        }
    }

    /// Takes the values from `row` on that are plainly numbers or dates. Gives the row of the first other.
    fn observe_plain(&mut self, cells: Column<'_>, mut row: usize) -> usize {
        let (mut facts, mut whole_digits, mut scale, mut lowest) = (0, 0, 0, 0);
        while row < cells.row_count {
            if let Some(text) = cells.bytes(row) {
                if plain_date(text).is_some() {
                    facts |= Facts::NOT_NUMBER | Facts::WITHOUT_OFFSET;
                } else if plain_datetime(text).is_some() {
                    facts |= Facts::NOT_NUMBER | Facts::WITHOUT_OFFSET | Facts::CLOCK;
                } else if let Some(short) = Short::read(text).filter(|short| short.is_beyond_doubt()) {
                    facts |= Facts::NOT_DATE;
                    (whole_digits, scale) = (whole_digits.max(short.whole_digits), scale.max(short.scale));
                    lowest = lowest.min(short.unscaled);
                } else {
                    break;
                }
                self.typed_count += 1;
            }
            row += 1;
        }
        self.facts.0 |= facts;
        for numbers in &mut self.numbers {
            numbers.whole_digits = numbers.whole_digits.max(whole_digits.into());
            numbers.facts.add_if(Facts::NEGATIVE, lowest < 0);
        }
        let [point, comma] = &mut self.numbers;
        point.scale = point.scale.max(scale.into());
        point.facts.add_if(Facts::MEASUREMENT, scale > 0);
        comma.facts.add_if(Facts::OTHER_MARK, scale > 0);
        row
    }

    fn observe_any(&mut self, text: &str, kind: CellKind, origin: u64, rules: &Rules) {
        if rules.is_missing_marker(text) {
            return;
        }
        if self.observe_date(text, rules) {
            self.facts.0 |= Facts::NOT_NUMBER;
        } else if !self.observe_number(text, kind) {
            self.word_count += 1;
            self.first_word.get_or_insert_with(|| (text.chars().take(SHOWN_CHARACTERS).collect(), origin));
            return;
        }
        self.typed_count += 1;
    }

    /// Whether the value is a number.
    fn observe_number(&mut self, text: &str, kind: CellKind) -> bool {
        let is_exact = kind == CellKind::Exact;
        let readings = MARKS.map(|mark| Numeral::read(text, mark).filter(|_| !is_exact || mark == DecimalMark::Point));
        self.facts.add_if(Facts::NOT_NUMBER, readings.iter().flatten().all(Numeral::has_prefix));
        if readings.iter().all(Option::is_none) {
            return false;
        }
        self.facts.add_if(Facts::COMMA, text.contains(','));
        if readings.iter().all(Option::is_some) && text.contains(['.', ',']) {
            self.doubtful.get_or_insert_with(|| text.to_owned());
        }
        for (numbers, reading) in self.numbers.iter_mut().zip(readings) {
            match reading {
                Some(numeral) => numbers.observe(&numeral, is_exact),
                None => numbers.facts.0 |= Facts::OTHER_MARK,
            }
        }
        true
    }

    /// Whether the value is a date.
    fn observe_date(&mut self, text: &str, rules: &Rules) -> bool {
        let Some(moment) = Moment::read(text, rules.date_format.as_ref()) else {
            self.facts.0 |= Facts::NOT_DATE;
            return false;
        };
        for order in ORDERS {
            self.facts.add_if(Facts::NOT_IN_ORDER << order as u32, moment.micros(order).is_none());
        }
        if !moment.has_one_reading() {
            self.doubtful.get_or_insert_with(|| text.to_owned());
        }
        let offset = moment.clock.and_then(|clock| clock.offset_seconds);
        self.facts.0 |= if offset.is_some() { Facts::WITH_OFFSET } else { Facts::WITHOUT_OFFSET };
        self.facts.add_if(Facts::NOT_UTC, offset.is_some_and(|offset| offset != 0));
        if let Some(clock) = moment.clock {
            self.facts.0 |= Facts::CLOCK;
            self.facts.add_if(Facts::NOT_DATE, clock.is_too_fine);
            self.fraction_digits = self.fraction_digits.max(clock.fraction_digits);
        }
        true
    }

    /// `later` is the profile of the rows that follow.
    pub(crate) fn merge(&mut self, later: Self) {
        self.facts.0 |= later.facts.0;
        for (numbers, later) in self.numbers.iter_mut().zip(later.numbers) {
            numbers.facts.0 |= later.facts.0;
            numbers.whole_digits = numbers.whole_digits.max(later.whole_digits);
            numbers.scale = numbers.scale.max(later.scale);
        }
        self.fraction_digits = self.fraction_digits.max(later.fraction_digits);
        self.doubtful = self.doubtful.take().or(later.doubtful);
        self.typed_count += later.typed_count;
        self.word_count += later.word_count;
        self.first_word = self.first_word.take().or(later.first_word);
    }

    /// Whether every cell is NULL.
    pub(crate) fn is_empty(&self) -> bool {
        !self.facts.has(Facts::NOT_TRUTH) && self.word_count == 0
    }

    pub(crate) fn spelling(&self, rules: &Rules) -> Spelling {
        let points_are_plain = !self.facts.has(Facts::COMMA) && !rules.points_may_group;
        let decimal_mark = match self.numbers.map(|numbers| !numbers.facts.has(Facts::OTHER_MARK)) {
            [true, true] if self.doubtful.is_none() || points_are_plain => Some(DecimalMark::Point),
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            _ => None,
        };
        let day_order = match ORDERS.map(|order| !self.facts.has(Facts::NOT_IN_ORDER << order as u32)) {
            [true, true] if self.doubtful.is_none() => Some(DayOrder::DayFirst),
            [true, false] => Some(DayOrder::DayFirst),
            [false, true] => Some(DayOrder::MonthFirst),
            _ => None,
        };
        Spelling { decimal_mark: rules.decimal_mark.or(decimal_mark), day_order }
    }

    pub(crate) fn infer_type(&self, name: &str, rules: &Rules, places: &Places, notices: &mut Vec<Notice>) -> SqlType {
        let (facts, spelling) = (self.facts, self.spelling(rules));
        let (column, example) = (name.to_owned(), self.doubtful.clone());
        if facts.has(Facts::DOCUMENT) {
            return SqlType::Json;
        }
        if self.typed_count + self.word_count == 0 || facts.has(Facts::STRING) {
            return SqlType::LONGTEXT;
        }
        if !facts.has(Facts::NOT_TRUTH) {
            return SqlType::Boolean;
        }
        if !facts.has(Facts::NOT_NUMBER) {
            match spelling.decimal_mark {
                Some(mark) => return self.numbers[mark as usize].sql_type().unwrap_or(SqlType::LONGTEXT),
                None => notices.extend(example.map(|example| Notice::AmbiguousNumbers { column, example })),
            }
        } else if !facts.has(Facts::NOT_DATE) && !facts.has(Facts::WITH_OFFSET | Facts::WITHOUT_OFFSET) {
            if spelling.day_order.is_some() {
                notices.extend(facts.has(Facts::NOT_UTC).then_some(Notice::ConvertedToUtc { column }));
                return if facts.has(Facts::CLOCK) { SqlType::DateTime(self.fraction_digits) } else { SqlType::Date };
            }
            notices.extend(example.map(|example| Notice::AmbiguousDates { column, example }));
        } else if let Some((example, origin)) = self.first_word.clone() {
            if self.word_count < self.typed_count.min(WORDS_MAX) {
                notices.push(Notice::StrayText { column, example, place: places.at(origin) });
            } else if has_unit(&example) {
                notices.push(Notice::Units { column, example });
            }
        }
        SqlType::LONGTEXT
    }
}

/// Whether it is a number with a currency or percent sign.
fn has_unit(text: &str) -> bool {
    let bare = text.replace(['$', '€', '£', '¥', '₹', '%'], "");
    bare.len() < text.len() && MARKS.iter().any(|mark| Numeral::read(bare.trim(), *mark).is_some())
}

impl Numbers {
    fn observe(&mut self, numeral: &Numeral<'_>, is_exact: bool) {
        self.whole_digits = self.whole_digits.max(numeral.whole_digits());
        self.scale = self.scale.max(numeral.scale());
        let plain = numeral.plain();
        self.facts.add_if(Facts::NEGATIVE, plain.starts_with('-'));
        self.facts.add_if(Facts::BEYOND_SIGNED, plain.parse::<i64>().is_err());
        self.facts.add_if(Facts::BEYOND_UNSIGNED, plain.parse::<u64>().is_err());
        self.facts.add_if(Facts::EXPONENT, numeral.has_exponent());
        self.facts.add_if(Facts::RESEMBLES_CODE, numeral.resembles_code && !is_exact);
        self.facts.add_if(Facts::MEASUREMENT, numeral.is_measurement());
        if !self.facts.has(Facts::BEYOND_DOUBLE) {
            self.facts.add_if(Facts::BEYOND_DOUBLE, !numeral.survives_double());
        }
    }

    fn sql_type(self) -> Option<SqlType> {
        /// Decimals of up to 18 digits are the fastest. Three of them are left free, for larger values later.
        const SHORT_DIGITS: usize = 15;
        let has = |facts| self.facts.has(facts);
        let digits = self.whole_digits + self.scale;
        let is_decimal = digits <= Decimal::DIGITS_MAX.into() && self.scale <= DECIMAL_SCALE_MAX;
        if has(Facts::OTHER_MARK) || (has(Facts::RESEMBLES_CODE) && !has(Facts::MEASUREMENT)) {
            None
        } else if self.scale == 0 && !has(Facts::BEYOND_SIGNED) {
            Some(SqlType::BIGINT)
        } else if self.scale == 0 && !has(Facts::BEYOND_UNSIGNED) && !has(Facts::NEGATIVE) {
            Some(SqlType::BIGINT_UNSIGNED)
        } else if !has(Facts::BEYOND_DOUBLE) && (has(Facts::EXPONENT) || (!is_decimal && self.scale > 0)) {
            Some(SqlType::Double)
        } else {
            let precision = if digits <= SHORT_DIGITS { 18 } else { Decimal::DIGITS_MAX };
            is_decimal.then_some(SqlType::Decimal { precision, scale: self.scale as u8 })
        }
    }
}
