//! What each targeting operator takes, and what it means.

use std::cmp::Ordering;

use serde_json::Value as Json;

use crate::image::Bytes;
use crate::image::records::Condition;
use crate::model::Operator;

/// The right-hand side of a condition.
#[derive(Default)]
pub(crate) struct Operand {
    pub number: f64,
    /// Sorted.
    pub texts: Vec<String>,
}

impl Operand {
    /// Fails with what was expected.
    pub fn parse(operator: Operator, text: &str) -> Result<Self, &'static str> {
        let of_texts = |texts| Self { texts, ..Self::default() };
        match operator {
            Operator::Equal | Operator::NotEqual => Ok(of_texts(vec![text.to_owned()])),
            Operator::In | Operator::NotIn => {
                members(text).map(of_texts).ok_or(r#"a JSON array of strings or numbers, such as ["CA", "US"]"#)
            }
            Operator::VersionBelow | Operator::VersionAtLeast if version(text).is_some() => {
                Ok(of_texts(vec![text.to_owned()]))
            }
            Operator::VersionBelow | Operator::VersionAtLeast => Err("a version, such as 2.10.1"),
            _ => number(text.trim()).map(|number| Self { number, ..Self::default() }).ok_or("a number"),
        }
    }
}

fn members(text: &str) -> Option<Vec<String>> {
    let members: Vec<Json> = serde_json::from_str(text).ok()?;
    let mut members: Vec<_> = members.iter().map(attribute_text).collect::<Option<_>>()?;
    members.sort_unstable();
    Some(members)
}

/// The text that a string, a number or a truth value is hashed and compared as. As in JavaScript, 2.0 is `2`.
pub fn attribute_text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(crate) fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Up to four numbers, and whether it is a release: `2.1-beta` comes before `2.1`, which equals `v2.1.0+7`.
fn version(text: &str) -> Option<([u64; 4], bool)> {
    let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
    let (dotted, is_release) = text.split_once('-').map_or((text, true), |(dotted, _)| (dotted, false));
    let mut numbers = [0; 4];
    for (index, part) in dotted.split('.').enumerate() {
        *numbers.get_mut(index)? = part.parse().ok()?;
    }
    Some((numbers, is_release))
}

impl Condition {
    /// As in GrowthBook, a unit that lacks the attribute passes only `!=` and `not in`.
    pub(crate) fn holds(&self, bytes: Bytes<'_>, attribute: &str) -> bool {
        let texts = bytes.list(self.texts);
        let is_member = || {
            !attribute.is_empty() && texts.binary_search_by(|text| bytes.list(*text).cmp(attribute.as_bytes())).is_ok()
        };
        let by_number = || number(attribute)?.partial_cmp(&self.number.get());
        let by_version = || Some(version(attribute)?.cmp(&version(bytes.text(*texts.first()?))?));
        Operator::ALL.get(usize::from(self.operator)).is_some_and(|operator| match operator {
            Operator::Equal | Operator::In => is_member(),
            Operator::NotEqual | Operator::NotIn => !is_member(),
            Operator::Less => by_number().is_some_and(Ordering::is_lt),
            Operator::LessOrEqual => by_number().is_some_and(Ordering::is_le),
            Operator::Greater => by_number().is_some_and(Ordering::is_gt),
            Operator::GreaterOrEqual => by_number().is_some_and(Ordering::is_ge),
            Operator::VersionBelow => by_version().is_some_and(Ordering::is_lt),
            Operator::VersionAtLeast => by_version().is_some_and(Ordering::is_ge),
        })
    }
}
