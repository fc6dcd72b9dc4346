//! JSON in MySQL's normal form, so that equal documents are equal text.

use serde_json::Value as Json;

/// Writes a document with a space after each comma and colon, and keys ordered by length and then bytes.
pub fn to_text(document: &Json) -> String {
    let mut text = String::new();
    write(document, &mut text);
    text
}

pub fn normalise(text: &str) -> Result<String, serde_json::Error> {
    serde_json::from_str(text).map(|document| to_text(&document))
}

fn write(document: &Json, out: &mut String) {
    match document {
        Json::Array(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index > 0 { ", " } else { "" });
                write(item, out);
            }
            out.push(']');
        }
        Json::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(key, _)| (key.len(), key.as_bytes()));
            out.push('{');
            for (index, (key, member)) in members.into_iter().enumerate() {
                out.push_str(if index > 0 { ", " } else { "" });
                out.push_str(&Json::from(key.as_str()).to_string());
                out.push_str(": ");
                write(member, out);
            }
            out.push('}');
        }
        Json::Number(number) if number.is_f64() => {
            let text = crate::Value::from(number.as_f64()).to_string();
            out.push_str(&text);
            out.push_str(if text.contains(['.', 'e']) { "" } else { ".0" });
        }
        _ => out.push_str(&document.to_string()),
    }
}
