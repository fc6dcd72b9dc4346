//! Finding many sorted keys at once, and fetching their rows by column.

use arrow_array::{ArrayRef, new_null_array};
use arrow_buffer::BooleanBuffer;

use super::ahead::ReadAhead;
use crate::Result;
use crate::keys::Keys;
use crate::shape::Field;
use crate::storage::{Group, GroupId, Slice, Tree};

/// One search costs about as much as decoding this many keys.
const SEARCH_COST_ROWS: usize = 48;

pub(crate) struct Locator {
    pub tree: Tree,
    /// For each run, the keys of the group decoded last: the next keys are likely to be there too.
    decoded: Vec<Option<(GroupId, Keys)>>,
    ahead: ReadAhead,
}

/// Where a list of keys is.
pub(crate) struct Found {
    pub present: BooleanBuffer,
    pub hits: Vec<Hits>,
}

/// The keys that are live in one group.
pub(crate) struct Hits {
    pub run: usize,
    pub slice: Slice,
    /// Each key's place in the list and its row in the group, both rising.
    pub pairs: Vec<(usize, usize)>,
}

impl Locator {
    pub fn new(tree: Tree) -> Self {
        Self { decoded: tree.runs.iter().map(|_| None).collect(), tree, ahead: ReadAhead::default() }
    }

    /// Looks in the runs only. `keys` are sorted and distinct.
    pub fn locate(&mut self, keys: &Keys) -> Result<Found> {
        let (mut present, mut hits, mut scratch) = (vec![false; keys.len()], Vec::new(), Vec::new());
        for (number, run) in self.tree.runs.iter().enumerate().filter(|_| keys.len() > 0) {
            let parts = &run.parts[run.part_from(keys.get(0))..];
            let within = |group: &Group| {
                keys.count_while(|key| key < &*group.first_key)..keys.count_while(|key| key <= &*group.last_key)
            };
            for (place, part) in parts.iter().take_while(|part| &*part.group.first_key <= keys.last()).enumerate() {
                let (group, wanted) = (&part.group, within(&part.group));
                if !wanted.is_empty() && group.may_borrow()? {
                    let key = self.tree.shape.fields_at(&self.tree.shape.key);
                    let searched =
                        |place: usize| Ok(Some(&*parts[place].group).filter(|group| !within(group).is_empty()));
                    self.ahead.before((place, parts.len()), &key, searched)?;
                }
                let decoded = &mut self.decoded[number];
                if decoded.as_ref().is_none_or(|(id, _)| *id != group.id) {
                    let is_dense = wanted.len() * SEARCH_COST_ROWS > group.row_count;
                    *decoded = is_dense
                        .then(|| group.read_keys(&self.tree.shape, None).map(|keys| (group.id, keys)))
                        .transpose()?;
                }
                let mut pairs = Vec::new();
                match decoded {
                    Some((_, stored)) if !wanted.is_empty() => {
                        let mut row = stored.count_while(|key| key < keys.get(wanted.start));
                        for place in wanted {
                            row += (row..stored.len()).take_while(|row| stored.get(*row) < keys.get(place)).count();
                            pairs.extend(
                                (row < stored.len() && stored.get(row) == keys.get(place)).then_some((place, row)),
                            );
                        }
                    }
                    _ => {
                        for place in wanted.filter(|place| !present[*place]) {
                            let (row, is_equal) = group.search(&self.tree.shape, keys.get(place), &mut scratch)?;
                            pairs.extend(is_equal.then_some((place, row)));
                        }
                    }
                }
                pairs.retain(|(_, row)| part.is_live(*row));
                pairs.iter().for_each(|(place, _)| present[*place] = true);
                if !pairs.is_empty() {
                    hits.push(Hits {
                        run: number,
                        slice: Slice::of_rows(group, pairs.iter().map(|(_, row)| *row)),
                        pairs,
                    });
                }
            }
        }
        Ok(Found { present: present.into(), hits })
    }
}

impl Found {
    /// As if only the keys at `places` had been found.
    pub fn only(&self, places: &BooleanBuffer) -> Self {
        let narrowed = |hits: &Hits| {
            let pairs: Vec<_> = hits.pairs.iter().copied().filter(|(place, _)| places.value(*place)).collect();
            let rows = pairs.iter().map(|(_, row)| *row);
            (!pairs.is_empty()).then(|| Slice::of_rows(&hits.slice.group, rows)).map(|slice| Hits {
                run: hits.run,
                slice,
                pairs,
            })
        };
        Self { present: &self.present & places, hits: self.hits.iter().filter_map(narrowed).collect() }
    }

    /// The field's value at each key; NULL where the key is absent.
    pub fn gather(&self, field: &Field) -> Result<ArrayRef> {
        let ahead = ReadAhead::default();
        let read = |(number, hits): (usize, &Hits)| {
            let group_at = |number: usize| Ok(Some(&*self.hits[number].slice.group));
            ahead.before((number, self.hits.len()), std::slice::from_ref(field), group_at)?;
            hits.slice.group.read(field, hits.slice.selection.as_ref())
        };
        match self.hits.as_slice() {
            [] => Ok(new_null_array(&field.ty.arrow(), self.present.len())),
            [only] if only.pairs.len() == self.present.len() => read((0, only)),
            all => {
                let mut arrays = all.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
                let mut picks = vec![(arrays.len(), 0); self.present.len()];
                arrays.push(new_null_array(&field.ty.arrow(), 1));
                for (source, hits) in all.iter().enumerate() {
                    hits.pairs.iter().enumerate().for_each(|(index, (place, _))| picks[*place] = (source, index));
                }
                Ok(arrow_select::interleave::interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?)
            }
        }
    }

    pub fn gather_all(&self, fields: &[Field]) -> Result<Vec<ArrayRef>> {
        if let [only] = self.hits.as_slice() {
            only.slice.group.fetch_fields(fields)?;
        }
        // A sparse gather still decodes whole pages, so it is the groups' sizes that count.
        let row_count = self.hits.iter().map(|hits| hits.slice.group.row_count.min(hits.pairs.len() * 64)).sum();
        crate::batch::map_on_all_cores(0..fields.len(), row_count, |position| self.gather(&fields[position]))
    }
}
