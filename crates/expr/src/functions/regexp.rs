//! Regular expressions. Matching takes linear time, so look-around and back-references are refused.

use std::rc::Rc;

use coppice_types::Value;
use regex::{Captures, Match, Regex, RegexBuilder};

use super::memo::Memo;
use super::strings::bounded;
use crate::function::Param::{Integer, Text};
use crate::function::{Call, Function, RESULT_BYTES_MAX, Returns};
use crate::kernels::strings as kernels;
use crate::{Error, Result};

pub(super) static FUNCTIONS: [Function; 4] = [
    Function::new("regexp_like", &[Text, Text, Text], Returns::Truth, |call| {
        Ok(compiled(call, 2)?.is_match(call.text(0)).into())
    })
    .optional(1)
    .fallible()
    .vectorised(|batch| {
        let regex = batch.with_constants(0, |call| compiled(call, 2).ok())?;
        kernels::test_texts(batch, |text| regex.is_match(text))
    }),
    Function::new("regexp_instr", &[Text, Text, Integer, Integer, Integer, Text], Returns::Integer, position)
        .optional(4)
        .fallible(),
    Function::new("regexp_substr", &[Text, Text, Integer, Integer, Text], Returns::Substring, substring)
        .optional(3)
        .nullable()
        .fallible(),
    Function::new("regexp_replace", &[Text, Text, Text, Integer, Integer, Text], Returns::Text, replace)
        .optional(3)
        .nullable()
        .fallible(),
];

const IGNORES_CASE: u8 = 1;
const MULTI_LINE: u8 = 2;
const DOT_MATCHES_ALL: u8 = 4;

/// The pattern is argument 1, and its options, if given, are at `options_index`.
fn compiled(call: &Call<'_>, options_index: usize) -> Result<Rc<Regex>> {
    thread_local!(static COMPILED: Memo<Regex> = const { Memo::new() });
    let letters = if options_index < call.count() { call.text(options_index) } else { "" };
    let options = letters.chars().try_fold(0, |options, letter| match letter {
        'c' => Ok(options & !IGNORES_CASE),
        'i' => Ok(options | IGNORES_CASE),
        'm' => Ok(options | MULTI_LINE),
        'n' => Ok(options | DOT_MATCHES_ALL),
        'u' => Ok(options),
        _ => Err(Error::wrong_arguments(call.name())),
    })?;
    COMPILED.with(|memo| memo.get(call.text(1), options, || compile(call.text(1), options)))
}

fn compile(pattern: &str, options: u8) -> Result<Regex> {
    // MySQL's named classes cover all of Unicode, and the library's only ASCII.
    const CLASSES: [(&str, &str); 7] = [
        ("[:alpha:]", r"[\p{Alphabetic}]"),
        ("[:alnum:]", r"[\p{Alphabetic}\d]"),
        ("[:upper:]", r"[\p{Uppercase}]"),
        ("[:lower:]", r"[\p{Lowercase}]"),
        ("[:digit:]", r"[\d]"),
        ("[:space:]", r"[\s]"),
        ("[:punct:]", r"[\p{Punctuation}]"),
    ];
    if pattern.is_empty() {
        return Err(Error::new(3685, "HY000", "Illegal argument to a regular expression."));
    }
    let pattern = CLASSES.iter().fold(pattern.to_owned(), |pattern, (name, class)| pattern.replace(name, class));
    let mut builder = RegexBuilder::new(&pattern);
    builder.case_insensitive(options & IGNORES_CASE != 0).multi_line(options & MULTI_LINE != 0);
    builder.dot_matches_new_line(options & DOT_MATCHES_ALL != 0).crlf(true).build().map_err(|error| {
        let report = error.to_string();
        Error::new(3688, "HY000", format!("Cannot use the regular expression: {}", report.lines().last().unwrap_or("")))
    })
}

fn out_of_bounds() -> Error {
    Error::new(3686, "HY000", "Index out of bounds in regular expression search.")
}

/// The byte at which the search starts, from the position at `index`.
fn start(call: &Call<'_>, index: usize) -> Result<usize> {
    let text = call.text(0);
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    usize::try_from(call.int_or(index, 1).saturating_sub(1))
        .ok()
        .and_then(|skipped| starts.nth(skipped))
        .ok_or_else(out_of_bounds)
}

/// The matches from `start` on. Unlike the library's iterator, an empty match may follow another directly.
fn matches<'a>(regex: &Regex, text: &'a str, start: usize) -> impl Iterator<Item = Match<'a>> {
    std::iter::successors(regex.find_at(text, start), move |last| {
        let step = if last.is_empty() { text[last.end()..].chars().next()?.len_utf8() } else { 0 };
        regex.find_at(text, last.end() + step)
    })
}

fn earlier_occurrences(call: &Call<'_>, index: usize) -> usize {
    call.int_or(index, 1).max(1) as usize - 1
}

fn position(call: &Call<'_>) -> Result<Value> {
    let (regex, start) = (compiled(call, 5)?, start(call, 2)?);
    let rest = &call.text(0)[start..];
    if rest.is_empty() && start > 0 {
        return Err(out_of_bounds());
    }
    let wants_end = match call.int_or(4, 0) {
        option @ (0 | 1) => option == 1,
        _ => return Err(Error::wrong_arguments("regexp_instr: return_option must be 1 or 0")),
    };
    let found = matches(&regex, rest, 0).nth(earlier_occurrences(call, 3));
    let characters_before =
        |found: Match<'_>| rest[..if wants_end { found.end() } else { found.start() }].chars().count();
    Ok(Value::Int(found.map_or(0, |found| call.int_or(2, 1) + characters_before(found) as i64)))
}

fn substring(call: &Call<'_>) -> Result<Value> {
    let regex = compiled(call, 4)?;
    Ok(matches(&regex, call.text(0), start(call, 2)?)
        .nth(earlier_occurrences(call, 3))
        .map(|found| found.as_str())
        .into())
}

fn replace(call: &Call<'_>) -> Result<Value> {
    let (regex, text, replacement) = (compiled(call, 5)?, call.text(0), call.text(2));
    let count = if text.is_empty() {
        0
    } else if call.int_or(4, 0) == 0 {
        usize::MAX
    } else {
        1
    };
    let (mut replaced, mut copied) = (String::new(), 0);
    for found in matches(&regex, text, start(call, 3)?).skip(earlier_occurrences(call, 4)).take(count) {
        replaced.push_str(&text[copied..found.start()]);
        match replacement.contains(['$', '\\']).then(|| regex.captures_at(text, found.start())).flatten() {
            Some(groups) => expand(replacement, &groups, &mut replaced)?,
            None => replaced.push_str(replacement),
        }
        copied = found.end();
        if replaced.len() > RESULT_BYTES_MAX {
            break;
        }
    }
    replaced.push_str(&text[copied..]);
    bounded(call, replaced.len(), || replaced.into_bytes())
}

/// `$1` is a group, and a backslash takes the next character as it is.
fn expand(replacement: &str, groups: &Captures<'_>, out: &mut String) -> Result<()> {
    let mut characters = replacement.chars().peekable();
    while let Some(character) = characters.next().filter(|_| out.len() <= RESULT_BYTES_MAX) {
        match character {
            '\\' => out.extend(characters.next()),
            '$' => {
                let digit = |character: char| character.to_digit(10).map(|digit| digit as usize);
                let first = characters.next().and_then(digit);
                let mut group =
                    first.ok_or_else(|| Error::new(3887, "HY000", "A capture group has an invalid name."))?;
                while let Some(longer) = characters
                    .peek()
                    .and_then(|next| digit(*next))
                    .map(|next| group * 10 + next)
                    .filter(|longer| *longer < groups.len())
                {
                    group = longer;
                    characters.next();
                }
                if group >= groups.len() {
                    return Err(out_of_bounds());
                }
                out.push_str(groups.get(group).map_or("", |group| group.as_str()));
            }
            _ => out.push(character),
        }
    }
    Ok(())
}
