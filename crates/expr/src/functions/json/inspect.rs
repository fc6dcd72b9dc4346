//! Functions that read JSON documents.

use coppice_types::{Value, json};
use serde_json::Value as Json;

use super::path::{Path, children, is_identifier};
use super::{key_of, parse};
use crate::function::Param::{Any, Json as Document, JsonValue, Text};
use crate::function::{Call, Function, Returns};

use crate::like::Pattern;
use crate::{Error, Result};

pub(in crate::functions) static FUNCTIONS: [Function; 15] = [
    Function::new("json_extract", &[Document, Text], Returns::Json, extract).repeating(1).nullable().fallible(),
    Function::new("json_value", &[Document, Text], Returns::VarChar(512), scalar_value).nullable().fallible(),
    Function::new("json_unquote", &[Text], Returns::Text, |call| unquote(call.text(0))).fallible(),
    Function::new("json_quote", &[Text], Returns::Text, |call| Ok(Json::from(call.text(0)).to_string().into())),
    Function::new("json_valid", &[Any], Returns::Truth, |call| {
        Ok(call.value(0).as_str().is_some_and(|text| parse(text).is_ok()).into())
    }),
    Function::new("json_type", &[Document], Returns::VarChar(17), |call| Ok(type_name(&parse(call.text(0))?).into()))
        .fallible(),
    Function::new("json_depth", &[Document], Returns::Integer, |call| Ok(depth(&parse(call.text(0))?).into()))
        .fallible(),
    Function::new("json_length", &[Document, Text], Returns::Integer, length).optional(1).nullable().fallible(),
    Function::new("json_keys", &[Document, Text], Returns::Json, keys).optional(1).nullable().fallible(),
    Function::new("json_contains", &[Document, Document, Text], Returns::Truth, |call| {
        let candidate = parse(call.text(1))?;
        at_path(call, 2, |target| contains(target, &candidate).into())
    })
    .optional(1)
    .nullable()
    .fallible(),
    Function::new("json_contains_path", &[Document, Text, Text], Returns::Truth, contains_path).repeating(1).fallible(),
    Function::new("json_overlaps", &[Document, Document], Returns::Truth, overlaps).fallible(),
    Function::new("member_of", &[JsonValue, Document], Returns::Truth, |call| {
        let member = key_of(&parse(call.text(0))?);
        Ok(items(&parse(call.text(1))?).iter().any(|item| key_of(item) == member).into())
    })
    .fallible(),
    Function::new("json_search", &[Document, Text, Text, Text, Text], Returns::Json, search)
        .optional(2)
        .repeating(1)
        .sees_nulls()
        .nullable()
        .fallible(),
    Function::new("json_pretty", &[Document], Returns::Text, |call| {
        Ok(serde_json::to_string_pretty(&parse(call.text(0))?).ok().into())
    })
    .fallible(),
];

fn extract(call: &Call<'_>) -> Result<Value> {
    let document = parse(call.text(0))?;
    let (mut found, mut is_single) = (Vec::new(), call.count() == 2);
    for index in 1..call.count() {
        let path = Path::get(call.text(index))?;
        is_single &= path.is_single();
        found.extend(path.find(&document).into_iter().map(|place| Value::from(json::to_text(place))));
    }
    Ok(if is_single || found.is_empty() { found.pop().into() } else { super::array(&found) })
}

fn scalar_value(call: &Call<'_>) -> Result<Value> {
    Ok(match Path::get(call.text(1))?.find(&parse(call.text(0))?)[..] {
        [Json::String(text)] => text.as_str().into(),
        [place] if !place.is_null() => json::to_text(place).into(),
        _ => Value::Null,
    })
}

fn unquote(text: &str) -> Result<Value> {
    match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => Ok(text.into()),
        Some(inside) if !inside.contains(['\\', '"']) => Ok(inside.into()),
        Some(_) => serde_json::from_str::<String>(text).map(Value::from).map_err(super::invalid_text),
    }
}

fn type_name(document: &Json) -> &'static str {
    match document {
        Json::Null => "NULL",
        Json::Bool(_) => "BOOLEAN",
        Json::Number(number) if number.is_i64() => "INTEGER",
        Json::Number(number) if number.is_u64() => "UNSIGNED INTEGER",
        Json::Number(_) => "DOUBLE",
        Json::String(_) => "STRING",
        Json::Array(_) => "ARRAY",
        Json::Object(_) => "OBJECT",
    }
}

pub(super) fn depth(document: &Json) -> i64 {
    1 + children(document).map(depth).max().unwrap_or(0)
}

/// Reads the document, or its part at the optional path at `index`. NULL if nothing is there.
fn at_path(call: &Call<'_>, index: usize, read: impl FnOnce(&Json) -> Value) -> Result<Value> {
    let path = Path::get_single(if index < call.count() { call.text(index) } else { "$" })?;
    Ok(path.find(&parse(call.text(0))?).pop().map(read).into())
}

fn length(call: &Call<'_>) -> Result<Value> {
    let length = |place: &Json| if place.is_array() || place.is_object() { children(place).count() as i64 } else { 1 };
    let path = Path::get(if call.count() > 1 { call.text(1) } else { "$" })?;
    Ok(match path.find(&parse(call.text(0))?)[..] {
        [] => Value::Null,
        [place] if path.is_single() => length(place).into(),
        ref places => Value::Int(places.len() as i64),
    })
}

fn keys(call: &Call<'_>) -> Result<Value> {
    at_path(call, 1, |place| place.as_object().map(|members| json::to_text(&members.keys().cloned().collect())).into())
}

fn items(document: &Json) -> &[Json] {
    document.as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
}

fn contains(target: &Json, candidate: &Json) -> bool {
    match (target, candidate) {
        (Json::Object(members), Json::Object(wanted)) => {
            wanted.iter().all(|(name, wanted)| members.get(name).is_some_and(|member| contains(member, wanted)))
        }
        (Json::Array(present), _) => items(candidate)
            .iter()
            .all(|wanted| present.iter().any(|item| (item.is_array() || !wanted.is_array()) && contains(item, wanted))),
        _ => key_of(target) == key_of(candidate),
    }
}

fn overlaps(call: &Call<'_>) -> Result<Value> {
    let (left, right) = (parse(call.text(0))?, parse(call.text(1))?);
    Ok(match (&left, &right) {
        (Json::Object(members), Json::Object(_)) => {
            members.iter().any(|(name, member)| right.get(name).map(key_of) == Some(key_of(member)))
        }
        _ => {
            let keys: foldhash::HashSet<_> = items(&left).iter().map(key_of).collect();
            items(&right).iter().any(|item| keys.contains(&key_of(item)))
        }
    }
    .into())
}

/// Reads `'one'` or `'all'`.
fn wants_all(call: &Call<'_>) -> Result<bool> {
    let choice = ["one", "all"].iter().position(|word| word.eq_ignore_ascii_case(call.text(1)));
    let message = || format!("The oneOrAll argument to {} may take these values: 'one' or 'all'.", call.name());
    choice.map(|choice| choice == 1).ok_or_else(|| Error::new(3154, "42000", message()))
}

fn contains_path(call: &Call<'_>) -> Result<Value> {
    let (document, wants_all) = (parse(call.text(0))?, wants_all(call)?);
    for index in 2..call.count() {
        if Path::get(call.text(index))?.find(&document).is_empty() == wants_all {
            return Ok((!wants_all).into());
        }
    }
    Ok(wants_all.into())
}

fn search(call: &Call<'_>) -> Result<Value> {
    const ESCAPE_INDEX: usize = 3;
    if (0..call.count()).any(|index| index != ESCAPE_INDEX && call.value(index).is_null()) {
        return Ok(Value::Null);
    }
    let (document, wants_all) = (parse(call.text(0))?, wants_all(call)?);
    let escape = call.values.get(ESCAPE_INDEX).and_then(|escape| escape.as_str()?.chars().next()).unwrap_or('\\');
    let mut roots = if call.count() > ESCAPE_INDEX + 1 { Vec::new() } else { vec![&document] };
    for index in ESCAPE_INDEX + 1..call.count() {
        roots.extend(Path::get(call.text(index))?.find(&document));
    }
    let mut search = Search { pattern: Pattern::new(call.bytes(2), Some(escape)), roots, found: Vec::new() };
    search.visit(&document, "$".to_owned(), false);
    Ok(match &search.found[..] {
        [] => Value::Null,
        [first, rest @ ..] if rest.is_empty() || !wants_all => json::to_text(first).into(),
        _ => json::to_text(&search.found.into()).into(),
    })
}

struct Search<'a> {
    pattern: Pattern<'a>,
    /// Only strings at or below these count.
    roots: Vec<&'a Json>,
    found: Vec<Json>,
}

impl Search<'_> {
    fn visit(&mut self, place: &Json, path: String, is_below_root: bool) {
        let counts = is_below_root || self.roots.iter().any(|root| std::ptr::eq(*root, place));
        match place {
            Json::String(text) if counts && self.pattern.matches(text.as_bytes(), true) => self.found.push(path.into()),
            Json::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| self.visit(item, format!("{path}[{index}]"), counts))
            }
            Json::Object(members) => {
                for (name, member) in members {
                    let leg = if is_identifier(name) { name.clone() } else { Json::from(name.as_str()).to_string() };
                    self.visit(member, format!("{path}.{leg}"), counts);
                }
            }
            _ => {}
        }
    }
}
