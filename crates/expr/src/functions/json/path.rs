//! JSON paths such as `$.tags[last]`: reading them, and finding what they lead to.

use std::rc::Rc;

use serde_json::Value as Json;

use crate::functions::memo::Memo;
use crate::{Error, Result};

pub(super) struct Path(pub Vec<Leg>);

pub(super) enum Leg {
    Member(String),
    /// `.*`
    AnyMember,
    Cell(Position),
    /// `[1 to 3]`
    Cells(Position, Position),
    /// `[*]`
    AnyCell,
    /// `**`
    Descendants,
}

#[derive(Clone, Copy)]
pub(super) enum Position {
    FromStart(u32),
    BeforeLast(u32),
}

impl Position {
    /// May lie outside the array on either side.
    pub fn within(self, length: usize) -> i64 {
        match self {
            Self::FromStart(index) => index.into(),
            Self::BeforeLast(count) => length as i64 - 1 - i64::from(count),
        }
    }
}

/// Paths are followed by recursion.
const LEGS_MAX: usize = 100;

impl Path {
    pub fn get(text: &str) -> Result<Rc<Self>> {
        thread_local!(static PARSED: Memo<Path> = const { Memo::new() });
        let invalid = || Error::new(3143, "42000", format!("Invalid JSON path expression: '{text:.128}'"));
        PARSED.with(|memo| memo.get(text, 0, || Self::parse(text).ok_or_else(invalid)))
    }

    /// A path that leads to at most one place.
    pub fn get_single(text: &str) -> Result<Rc<Self>> {
        let message = "In this situation, path expressions may not contain the * and ** tokens or an array range.";
        Some(Self::get(text)?).filter(|path| path.is_single()).ok_or_else(|| Error::new(3149, "42000", message))
    }

    fn parse(text: &str) -> Option<Self> {
        let (mut rest, mut legs) = (text.trim().strip_prefix('$')?.trim_start(), Vec::new());
        while !rest.is_empty() {
            let (leg, after) = match rest.as_bytes() {
                [b'*', b'*', b'.' | b'[' | b' ', ..] => (Leg::Descendants, &rest[2..]),
                [b'.', ..] => member(rest[1..].trim_start())?,
                [b'[', ..] => {
                    rest[1..].split_once(']').and_then(|(inside, after)| Some((cells(inside.trim())?, after)))?
                }
                _ => return None,
            };
            legs.push(leg);
            rest = after.trim_start();
        }
        (legs.len() <= LEGS_MAX).then_some(Self(legs))
    }

    pub fn is_single(&self) -> bool {
        self.0.iter().all(|leg| matches!(leg, Leg::Member(_) | Leg::Cell(_)))
    }

    /// Every place that it leads to, each once.
    pub fn find<'a>(&self, document: &'a Json) -> Vec<&'a Json> {
        let mut places = vec![document];
        let mut may_repeat = false;
        for leg in &self.0 {
            for place in std::mem::take(&mut places) {
                leg.follow(place, &mut places);
            }
            may_repeat |= matches!(leg, Leg::Descendants);
            if may_repeat {
                let mut seen = foldhash::HashSet::default();
                places.retain(|place| seen.insert(std::ptr::from_ref(*place)));
            }
        }
        places
    }
}

impl Leg {
    fn follow<'a>(&self, from: &'a Json, found: &mut Vec<&'a Json>) {
        // What is no array counts as an array of itself.
        let items = from.as_array().map_or(std::slice::from_ref(from), Vec::as_slice);
        let mut take = |first: Position, last: Position| {
            let (first, end) =
                (first.within(items.len()).max(0), (last.within(items.len()) + 1).clamp(0, items.len() as i64));
            found.extend(items.get(first as usize..end as usize).unwrap_or_default());
        };
        match self {
            Self::Member(name) => found.extend(from.get(name)),
            Self::AnyMember => found.extend(from.as_object().into_iter().flat_map(|members| members.values())),
            Self::Cell(position) => take(*position, *position),
            Self::Cells(first, last) => take(*first, *last),
            Self::AnyCell => found.extend(from.as_array().into_iter().flatten()),
            Self::Descendants => {
                found.push(from);
                children(from).for_each(|child| self.follow(child, found));
            }
        }
    }
}

pub(super) fn children(document: &Json) -> impl Iterator<Item = &Json> {
    let members = document.as_object().into_iter().flat_map(|members| members.values());
    document.as_array().into_iter().flatten().chain(members)
}

/// The place that the legs of a single path lead to.
pub(super) fn find_mut<'a>(document: &'a mut Json, legs: &[Leg]) -> Option<&'a mut Json> {
    legs.iter().try_fold(document, |place, leg| match (leg, place) {
        (Leg::Member(name), place) => place.get_mut(name),
        (Leg::Cell(position), Json::Array(items)) => {
            let index = usize::try_from(position.within(items.len())).ok()?;
            items.get_mut(index)
        }
        (Leg::Cell(position), place) => (position.within(1) == 0).then_some(place),
        _ => None,
    })
}

/// Whether a member's name needs no quotes in a path.
pub(super) fn is_identifier(name: &str) -> bool {
    let is_start = |character: char| character.is_alphabetic() || matches!(character, '_' | '$');
    name.starts_with(is_start) && name.chars().all(|character| is_start(character) || character.is_numeric())
}

fn member(text: &str) -> Option<(Leg, &str)> {
    if let Some(after) = text.strip_prefix('*') {
        return Some((Leg::AnyMember, after));
    }
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter();
        return Some((Leg::Member(strings.next()?.ok()?), &text[strings.byte_offset()..]));
    }
    let (name, after) = text.split_at(text.find(['.', '[', '*', ' ']).unwrap_or(text.len()));
    is_identifier(name).then(|| (Leg::Member(name.to_owned()), after))
}

fn cells(text: &str) -> Option<Leg> {
    let position = |text: &str| match text.trim().strip_prefix("last").map(str::trim_start) {
        Some("") => Some(Position::BeforeLast(0)),
        Some(offset) => offset.strip_prefix('-')?.trim_start().parse().ok().map(Position::BeforeLast),
        None => text.trim().parse().ok().map(Position::FromStart),
    };
    match text.split_once(" to ") {
        _ if text == "*" => Some(Leg::AnyCell),
        None => position(text).map(Leg::Cell),
        Some((first, last)) => match (position(first)?, position(last)?) {
            (Position::FromStart(first), Position::FromStart(last))
            | (Position::BeforeLast(last), Position::BeforeLast(first))
                if first > last =>
            {
                None
            }
            (first, last) => Some(Leg::Cells(first, last)),
        },
    }
}
