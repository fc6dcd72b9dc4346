//! JSON values: how SQL values become them, and how they compare.

pub(super) mod edit;
pub(super) mod inspect;
mod path;
pub(super) mod table;

use std::borrow::Borrow;
use std::collections::BTreeMap;

use coppice_types::{SqlType, Value, json};
use serde_json::Value as Json;

use crate::cast::spelled;
use crate::function::Function;
use crate::{Error, Expr, Result};

impl Expr {
    /// As an argument that must be a document.
    pub(crate) fn json_document(self, function: &str) -> Result<Self> {
        if self.ty().is_text() || *self.ty() == SqlType::Null {
            return Ok(self.cast(&SqlType::Json));
        }
        let message =
            format!("Invalid data type for JSON data in function {function}; a JSON string or JSON type is required.");
        Err(Error::new(3146, "22032", message))
    }

    /// As the JSON that stands for it: text becomes a JSON string, and is not parsed.
    pub(crate) fn json_value(self) -> Self {
        static TO_JSON: Function =
            Function::internal("to_json", |call| Ok(scalar_text(call.value(0), call.arg_type(0)).into()));
        match self.ty() {
            SqlType::Json => self,
            SqlType::Timestamp(_) => self.cast(&SqlType::DateTime(6)).json_value(),
            _ => TO_JSON.node(vec![self], SqlType::Json),
        }
    }
}

fn scalar_text(value: &Value, ty: &SqlType) -> String {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let quoted = |bytes: &[u8]| Json::from(String::from_utf8_lossy(bytes)).to_string();
    match value {
        Value::Int(truth) if *ty == SqlType::Truth => (*truth != 0).to_string(),
        Value::Float(number) => json::to_text(&f64::from(*number).into()),
        Value::Double(number) => json::to_text(&(*number).into()),
        Value::Text(text) => quoted(text.as_bytes()),
        Value::Bytes(bytes) => quoted(format!("base64:type15:{}", BASE64_STANDARD.encode(bytes)).as_bytes()),
        Value::Date(_) | Value::Time(_) | Value::DateTime(_) => quoted(&spelled(value, &SqlType::DateTime(6))),
        _ => value.to_string(),
    }
}

pub(crate) fn cast_to_json(value: &Value, from: &SqlType) -> Result<Value> {
    let Value::Text(text) = value else { return Ok(scalar_text(value, from).into()) };
    json::normalise(text).map(Value::from).map_err(invalid_text)
}

fn invalid_text(error: serde_json::Error) -> Error {
    Error::new(3141, "22032", format!("Invalid JSON text: {error}"))
}

fn too_deep() -> Error {
    Error::new(3157, "22032", "The JSON document exceeds the maximum depth.")
}

/// Values of type JSON are valid, but a function may have nested one too deeply to read again.
fn parse(document: &str) -> Result<Json> {
    serde_json::from_str(document).map_err(|_| too_deep())
}

/// The SQL value of a JSON scalar. Arrays, objects and null stay text, which is no number or date.
pub(crate) fn scalar(document: &str) -> Value {
    match parse(document) {
        Ok(Json::Bool(truth)) => truth.into(),
        Ok(Json::String(text)) => text.into(),
        Ok(Json::Number(number)) => {
            number.as_i64().map(Value::Int).or(number.as_u64().map(Value::UInt)).unwrap_or(number.as_f64().into())
        }
        _ => document.into(),
    }
}

/// Bytes that compare as MySQL compares documents: null, then numbers, strings, objects, arrays and booleans.
pub(crate) fn order_key(document: Expr) -> Expr {
    static ORDER_KEY: Function = Function::internal("json_order", |call| Ok(key_of(&parse(call.text(0))?).into()));
    ORDER_KEY.node(vec![document], SqlType::LONGBLOB)
}

fn key_of(document: &Json) -> Vec<u8> {
    let mut key = Vec::new();
    write_order_key(document, &mut key);
    key
}

fn write_order_key(document: &Json, key: &mut Vec<u8>) {
    // Zero ends a string or a list, so that a prefix sorts first. UTF-8 never uses the byte 255.
    let write_string = |text: &str, key: &mut Vec<u8>| key.extend(text.bytes().map(|byte| byte + 1).chain([0]));
    match document {
        Json::Null => key.push(1),
        Json::Number(number) => {
            let near = number.as_f64().unwrap_or(0.0) + 0.0;
            let ordered = if near < 0.0 { !near.to_bits() } else { near.to_bits() | 1 << 63 };
            // What the double lost of a large integer.
            let rest = number.as_i128().map_or(0, |exact| exact - near as i128);
            key.push(2);
            key.extend(ordered.to_be_bytes().into_iter().chain(((rest + 0x8000) as u16).to_be_bytes()));
        }
        Json::String(text) => {
            key.push(3);
            write_string(text, key);
        }
        Json::Object(members) => {
            key.push(4);
            key.extend((members.len() as u32).to_be_bytes());
            for (name, member) in members {
                write_string(name, key);
                write_order_key(member, key);
            }
        }
        Json::Array(items) => {
            key.push(5);
            items.iter().for_each(|item| write_order_key(item, key));
            key.push(0);
        }
        Json::Bool(truth) => key.extend([6, u8::from(*truth)]),
    }
}

/// The order of two values of type JSON.
pub(crate) fn compare(left: &Value, right: &Value) -> std::cmp::Ordering {
    let [left, right] = [left, right].map(|document| key_of(&parse(text_or_null(document)).unwrap_or_default()));
    left.cmp(&right)
}

fn text_or_null(document: &Value) -> &str {
    document.as_str().unwrap_or("null")
}

/// The array of JSON values. Joining their text keeps the digits of decimals.
pub(crate) fn array(items: &[impl Borrow<Value>]) -> Value {
    format!("[{}]", items.iter().map(|item| text_or_null(item.borrow())).collect::<Vec<_>>().join(", ")).into()
}

/// The object of text keys, each followed by its JSON value. Of equal keys the last wins.
pub(crate) fn object(pairs: &[impl Borrow<Value>]) -> Result<Value> {
    let mut members = BTreeMap::new();
    for pair in pairs.chunks_exact(2) {
        let name = pair[0].borrow().as_str();
        let name =
            name.ok_or_else(|| Error::new(3158, "22032", "JSON documents may not contain NULL member names."))?;
        members.insert((name.len(), name), text_or_null(pair[1].borrow()));
    }
    let members: Vec<_> =
        members.into_iter().map(|((_, name), member)| format!("{}: {member}", Json::from(name))).collect();
    Ok(format!("{{{}}}", members.join(", ")).into())
}
