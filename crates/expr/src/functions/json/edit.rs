//! Functions that build and change JSON documents.

use coppice_types::{Value, json};
use serde_json::Value as Json;

use super::inspect::depth;
use super::path::{Leg, Path, find_mut};
use super::{parse, text_or_null, too_deep};
use crate::function::Param::{Json as Document, JsonValue, Text};
use crate::function::{Call, Function, Returns};
use crate::{Error, Result};

/// A function of a document and pairs of a path and a value.
macro_rules! editing {
    ($name:literal, $edit:expr) => {
        Function::new($name, &[Document, Text, JsonValue], Returns::Json, |call| edit(call, $edit))
            .repeating(2)
            .sees_nulls()
            .nullable()
            .fallible()
    };
}

pub(in crate::functions) static FUNCTIONS: [Function; 11] = [
    Function::new("json_array", &[JsonValue], Returns::Json, |call| Ok(super::array(call.values)))
        .optional(1)
        .repeating(1)
        .sees_nulls(),
    Function::new("json_object", &[Text, JsonValue], Returns::Json, |call| match call.count() % 2 {
        0 => super::object(call.values),
        _ => Err(Error::argument_count(call.name())),
    })
    .optional(2)
    .repeating(2)
    .sees_nulls()
    .fallible(),
    editing!("json_set", set::<true, true>),
    editing!("json_insert", set::<true, false>),
    editing!("json_replace", set::<false, true>),
    editing!("json_array_append", append),
    editing!("json_array_insert", insert),
    Function::new("json_remove", &[Document, Text], Returns::Json, remove).repeating(1).fallible(),
    Function::new("json_merge_preserve", &[Document, Document], Returns::Json, merge_preserving)
        .repeating(1)
        .fallible(),
    Function::new("json_merge", &[Document, Document], Returns::Json, merge_preserving).repeating(1).fallible(),
    Function::new("json_merge_patch", &[Document, Document], Returns::Json, merge_patches)
        .repeating(1)
        .sees_nulls()
        .nullable()
        .fallible(),
];

/// MySQL's limit, which also bounds our recursion.
const DEPTH_MAX: i64 = 100;

fn edit(call: &Call<'_>, apply: fn(&mut Json, &[Leg], Json) -> Result<()>) -> Result<Value> {
    let Some(mut document) = call.value(0).as_str().map(parse).transpose()? else { return Ok(Value::Null) };
    for pair in call.values[1..].chunks_exact(2) {
        let Some(path) = pair[0].as_str() else { return Ok(Value::Null) };
        apply(&mut document, &Path::get_single(path)?.0, parse(text_or_null(&pair[1]))?)?;
        if depth(&document) > DEPTH_MAX {
            return Err(too_deep());
        }
    }
    Ok(json::to_text(&document).into())
}

/// The items of an array, into which anything else is first wrapped.
fn as_items(place: &mut Json) -> &mut Vec<Json> {
    if !place.is_array() {
        *place = Json::Array(vec![place.take()]);
    }
    place.as_array_mut().expect("it was just made an array")
}

fn set<const INSERTS: bool, const REPLACES: bool>(document: &mut Json, legs: &[Leg], value: Json) -> Result<()> {
    if let Some(place) = find_mut(document, legs) {
        if REPLACES {
            *place = value;
        }
        return Ok(());
    }
    let Some((last, parents)) = legs.split_last().filter(|_| INSERTS) else { return Ok(()) };
    match (last, find_mut(document, parents)) {
        (Leg::Member(name), Some(Json::Object(members))) => _ = members.insert(name.clone(), value),
        (Leg::Cell(position), Some(parent)) => {
            let items = as_items(parent);
            items.insert(position.within(items.len()).clamp(0, items.len() as i64) as usize, value);
        }
        _ => {}
    }
    Ok(())
}

fn append(document: &mut Json, legs: &[Leg], value: Json) -> Result<()> {
    if let Some(place) = find_mut(document, legs) {
        as_items(place).push(value);
    }
    Ok(())
}

fn insert(document: &mut Json, legs: &[Leg], value: Json) -> Result<()> {
    let [parents @ .., Leg::Cell(position)] = legs else {
        return Err(Error::new(3165, "42000", "A path expression is not a path to a cell in an array."));
    };
    if let Some(Json::Array(items)) = find_mut(document, parents) {
        items.insert(position.within(items.len()).clamp(0, items.len() as i64) as usize, value);
    }
    Ok(())
}

fn remove(call: &Call<'_>) -> Result<Value> {
    let mut document = parse(call.text(0))?;
    for index in 1..call.count() {
        let path = Path::get_single(call.text(index))?;
        let root_refused = || Error::new(3153, "42000", "The path expression '$' is not allowed in this context.");
        let (last, parents) = path.0.split_last().ok_or_else(root_refused)?;
        match (last, find_mut(&mut document, parents)) {
            (Leg::Member(name), Some(Json::Object(members))) => _ = members.remove(name),
            (Leg::Cell(position), Some(Json::Array(items)))
                if (0..items.len() as i64).contains(&position.within(items.len())) =>
            {
                items.remove(position.within(items.len()) as usize);
            }
            _ => {}
        }
    }
    Ok(json::to_text(&document).into())
}

fn merge_preserving(call: &Call<'_>) -> Result<Value> {
    let mut document = parse(call.text(0))?;
    for index in 1..call.count() {
        preserve(&mut document, parse(call.text(index))?);
    }
    Ok(json::to_text(&document).into())
}

/// A patch that is no object replaces all before it, even what is unknown.
fn merge_patches(call: &Call<'_>) -> Result<Value> {
    let mut document = call.value(0).as_str().map(parse).transpose()?;
    for change in &call.values[1..] {
        match (&mut document, change.as_str().map(parse).transpose()?) {
            (Some(document), Some(change)) => patch(document, change),
            (_, change) => document = change.filter(|change| !change.is_object()),
        }
    }
    Ok(document.as_ref().map(json::to_text).into())
}

fn preserve(target: &mut Json, mut addition: Json) {
    let (Json::Object(members), Json::Object(additions)) = (&mut *target, &mut addition) else {
        return as_items(target).append(as_items(&mut addition));
    };
    for (name, addition) in std::mem::take(additions) {
        match members.get_mut(&name) {
            Some(member) => preserve(member, addition),
            None => _ = members.insert(name, addition),
        }
    }
}

/// As RFC 7396 defines it.
fn patch(target: &mut Json, change: Json) {
    let Json::Object(changes) = change else { return *target = change };
    let mut members = if let Json::Object(members) = target.take() { members } else { serde_json::Map::new() };
    for (name, change) in changes {
        if change.is_null() {
            members.remove(&name);
        } else {
            patch(members.entry(name).or_insert(Json::Null), change);
        }
    }
    *target = members.into();
}
