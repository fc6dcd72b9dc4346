//! Read-ahead for lazy clones, whose columns are at a remote: a reader asks for many in one round trip.
//!
//! Invariant: this only hastens reads. Whatever it leaves out is fetched when it is read.

use arrow_buffer::BooleanBuffer;
use coppice_store::Chunk;
use parking_lot::Mutex;

use super::filter::Filters;
use super::scan::Verdict;
use crate::Result;
use crate::shape::Field;
use crate::storage::{FieldReader, Group, Part};

/// Before compression. A few readers' windows must fit in what the lender keeps in memory.
const WINDOW_BYTES_MAX: u64 = 32 << 20;
const WINDOW_GROWTH: usize = 4;

/// For one pass over a list of groups, in either direction. Its window starts at one group, so that a `LIMIT` fetches
/// little, and grows for as long as most of it is used.
#[derive(Default)]
pub(crate) struct ReadAhead(Mutex<Window>);

#[derive(Default)]
struct Window {
    start: usize,
    group_count: usize,
    used_count: usize,
}

/// Whether reading these fields of the group would wait for a remote.
fn must_wait<'a>(group: &Group, fields: impl IntoIterator<Item = &'a Field>) -> Result<bool> {
    group.borrowable(fields)?.iter().try_fold(false, |waits, (chunk, _)| Ok(waits || !chunk.is_at_hand()?))
}

impl ReadAhead {
    /// Call it before reading `fields` of group `number` of `count`. `wanted` gives each group that may be read.
    pub fn before<'a>(
        &self,
        (number, count): (usize, usize),
        fields: &[Field],
        wanted: impl Fn(usize) -> Result<Option<&'a Group>>,
    ) -> Result<()> {
        let Some(group) = wanted(number)? else { return Ok(()) };
        if !group.may_borrow()? {
            return Ok(());
        }
        // The pass's other threads wait here for the window that is on its way.
        let mut window = self.0.lock();
        if !must_wait(group, fields)? {
            window.used_count += 1;
            return Ok(());
        }
        let is_paying = window.used_count * 2 >= window.group_count;
        let limit = if is_paying { (window.group_count * WINDOW_GROWTH).max(1) } else { 1 };
        let (mut forwards, mut backwards) = (number..count, (0..=number).rev());
        let numbers: &mut dyn Iterator<Item = _> = if number < window.start { &mut backwards } else { &mut forwards };
        let (mut chunks, mut bytes, mut group_count) = (Vec::new(), 0, 0);
        for group in numbers.filter_map(|number| wanted(number).transpose()).take(limit) {
            let columns = group?.borrowable(fields)?;
            bytes += columns.iter().map(|(_, bytes)| bytes).sum::<u64>();
            if group_count > 0 && bytes > WINDOW_BYTES_MAX {
                break;
            }
            chunks.extend(columns.into_iter().map(|(chunk, _)| chunk));
            group_count += 1;
        }
        *window = Window { start: number, group_count, used_count: 1 };
        // What lies ahead may never be read, so failing to fetch it is no error.
        match Chunk::fetch_all(chunks) {
            Err(error) if must_wait(group, fields)? => Err(error.into()),
            _ => Ok(()),
        }
    }
}

/// For a column scan, which fetches the columns that it only returns just for the groups where its filters pass a row.
#[derive(Default)]
pub(super) struct ScanAhead {
    filtered: ReadAhead,
    returned: ReadAhead,
}

impl ScanAhead {
    /// Fetches what reading a part needs, which has to run the filters at `undecided`. False if no row passes those.
    pub fn before(
        &self,
        part: usize,
        parts: &[Part],
        fields: &[Field],
        filters: &Filters,
        undecided: &[usize],
    ) -> Result<bool> {
        let wanted = |part: usize| {
            let group = &*parts[part].group;
            let mut verdicts = filters.all.iter().map(|filter| filter.verdict(group, fields));
            verdicts.try_fold(Some(group), |wanted, verdict| {
                verdict.map(|verdict| wanted.filter(|_| verdict != Verdict::NoRows))
            })
        };
        let (slice, place) = (parts[part].slice(), (part, parts.len()));
        let is_filtered = |field: usize| undecided.iter().any(|filter| filters.all[*filter].readers.contains(&field));
        let (filtered, returned): (Vec<_>, Vec<_>) = (0..fields.len()).partition(|field| is_filtered(*field));
        if !filtered.is_empty() && must_wait(&slice.group, returned.iter().map(|field| &fields[*field]))? {
            self.filtered.before(
                place,
                &filtered.iter().map(|field| fields[*field].clone()).collect::<Vec<_>>(),
                wanted,
            )?;
            let reader = |(number, field)| {
                if is_filtered(number) { slice.group.reader(field) } else { Ok(FieldReader::of_fill(field)) }
            };
            let mut readers = fields.iter().enumerate().map(reader).collect::<Result<Vec<_>>>()?;
            let passed = filters.run(undecided.to_vec(), &mut readers, slice.selection, slice.group.row_count)?;
            if passed.as_ref().map(BooleanBuffer::count_set_bits) == Some(0) {
                return Ok(false);
            }
        }
        self.returned.before(place, fields, wanted).map(|()| true)
    }
}
