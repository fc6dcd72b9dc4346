//! Copying chunks from remotes into a store.
//!
//! The walk goes down a level at a time, so that each level's requests run together. Chunks with no children are
//! admitted to the store as they pile up, which is what an interrupted download resumes from. The others are admitted
//! at the end, when all that they refer to is there.

use std::ops::Range;

use coppice_store::{self as store, Chunk, ChunkId, Chunks, Intake, Parcel};
use foldhash::HashSet;
use parking_lot::Mutex;

use crate::files::Kind;
use crate::index::Entry;
use crate::link::Request;
use crate::progress::Meter;
use crate::shelf::Recent;
use crate::source::{find_among, plan_among};
use crate::{Error, Link, RemoteFile, Result, Source, Watch, pool, refs};

/// Leaves are admitted when they pass this and half of those before them, so that packs stay few.
const ADMITTED_BYTES_MIN: u64 = 32 << 20;
/// With the bundles that are needed come as many bytes of the next ones, and at least these.
const BUNDLE_BYTES_AHEAD_MIN: u64 = 64 << 10;
const BUNDLES_AHEAD_MAX: usize = 2 * pool::READERS;

pub struct Download<'a> {
    pub sources: &'a [Source],
    pub chunks: &'a Chunks,
    pub takes_pages: bool,
    /// Whether to look below the chunks that are held already, where a partial clone may lack some.
    pub is_thorough: bool,
    /// Given a chunk without pages, the children to leave at the remote.
    pub left_out: &'a mut dyn FnMut(&Chunk) -> store::Result<Vec<ChunkId>>,
    /// Adds chunks to the store, as `Store::admit` does.
    pub admit: &'a (dyn Fn(Vec<Intake>) -> store::Result<bool> + Sync),
    pub watch: Watch<'a>,
}

/// Where fetched chunks go.
struct Landing<'a> {
    chunks: &'a Chunks,
    admit: &'a (dyn Fn(Vec<Intake>) -> store::Result<bool> + Sync),
    parents: Mutex<Intake>,
    /// With the bytes admitted so far.
    leaves: Mutex<(Intake, u64)>,
}

impl Landing<'_> {
    fn add(&self, parcel: &Parcel) -> Result<()> {
        if parcel.outline().has_children {
            return Ok(self.parents.lock().add(parcel)?);
        }
        let mut leaves = self.leaves.lock();
        let (intake, admitted_bytes) = &mut *leaves;
        intake.add(parcel)?;
        if intake.written_bytes() > ADMITTED_BYTES_MIN.max(*admitted_bytes / 2) {
            *admitted_bytes += intake.written_bytes();
            let full = std::mem::replace(intake, Intake::new(self.chunks));
            drop(leaves);
            full.sync()?;
            // If it is turned down, so is the last one.
            (self.admit)(vec![full])?;
        }
        Ok(())
    }
}

/// The bundles read so far.
#[derive(Default)]
struct Bundles {
    contents: Recent<RemoteFile>,
    fetched: HashSet<RemoteFile>,
    needed_bytes: u64,
}

impl Download<'_> {
    /// Copies `roots` and what they reach. False if a garbage collection came between, so that it must be run again.
    pub fn run(mut self, roots: Vec<ChunkId>) -> Result<bool> {
        let Self { chunks, admit, .. } = self;
        let landing =
            Landing { chunks, admit, parents: Intake::new(chunks).into(), leaves: (Intake::new(chunks), 0).into() };
        let walked = self.walk(roots, &landing);
        let (parents, (leaves, _)) = (landing.parents.into_inner(), landing.leaves.into_inner());
        if let Err(error) = walked {
            // The first failure is the one to report. A second would only cost the next try some of its head start.
            let _ = admit(vec![leaves]);
            return Err(error);
        }
        [&leaves, &parents].into_iter().try_for_each(Intake::sync)?;
        Ok(admit(vec![leaves, parents])?)
    }

    fn walk(&mut self, mut level: Vec<ChunkId>, landing: &Landing) -> Result<()> {
        let (meter, mut bundles) = (Meter::new(self.watch), Bundles::default());
        let (mut seen, mut paged) = (HashSet::default(), Vec::new());
        while !(level.is_empty() && paged.is_empty()) {
            let (mut next, mut nodes) = (Vec::new(), Vec::new());
            for id in level.into_iter().filter(|id| seen.insert(*id)) {
                if !self.chunks.holds(id)? {
                    match self.find(id)? {
                        node if !node.1.outline.has_pages => nodes.push(node),
                        found => paged.extend(self.takes_pages.then_some(found)),
                    }
                } else if self.is_thorough {
                    next.extend(self.followed(&self.chunks.get(id))?);
                }
            }
            for requests in plan_among(self.sources, &nodes).chunks(pool::READERS) {
                for parcel in self.read_nodes(requests, &mut bundles, &meter)? {
                    landing.add(&parcel)?;
                    next.extend(self.followed(&parcel.into_chunk(self.chunks))?);
                }
            }
            // Pages wait until the nodes are through, so that their neighbours are known and the total is right.
            if next.is_empty() && !paged.is_empty() {
                next = self.copy_pages(&std::mem::take(&mut paged), landing, &meter)?;
            }
            level = next;
        }
        Ok(())
    }

    fn find(&self, id: ChunkId) -> Result<(usize, Entry)> {
        let url = || self.sources.first().map(|source| source.link.address().to_string()).unwrap_or_default();
        find_among(self.sources, id)?.ok_or_else(|| Error::damaged(&url(), format_args!("no index lists chunk {id}")))
    }

    fn followed(&mut self, chunk: &Chunk) -> Result<Vec<ChunkId>> {
        let left_out = if chunk.outline()?.has_pages { Vec::new() } else { (self.left_out)(chunk)? };
        for id in &left_out {
            if !self.chunks.holds(*id)? && !self.chunks.borrows(*id)? {
                self.find(*id)?;
            }
        }
        Ok(chunk.children()?.iter().map(Chunk::id).filter(|id| !left_out.contains(id)).collect())
    }

    fn read_nodes(&self, requests: &[(&Link, Request)], bundles: &mut Bundles, meter: &Meter) -> Result<Vec<Parcel>> {
        let mut contents: Vec<_> = requests.iter().map(|(_, request)| bundles.contents.get(&request.file)).collect();
        let absent = requests.iter().zip(&contents).filter(|(_, contents)| contents.is_none());
        let mut wanted: Vec<_> = absent.map(|((link, request), _)| (*link, request.file)).collect();
        if let Some((_, last)) = wanted.last().copied() {
            bundles.needed_bytes += wanted.iter().map(|(_, file)| file.size_bytes).sum::<u64>();
            bundles.fetched.extend(wanted.iter().map(|(_, file)| *file));
            wanted.extend(self.bundles_after(last, bundles)?);
            meter.expect(wanted.iter().map(|(_, file)| file.size_bytes).sum())?;
            let fetch = |(link, file): &(&Link, RemoteFile)| {
                let contents = link.unbundle(file, link.get(file, 0..file.size_bytes)?)?;
                meter.advance(file.size_bytes).map(|()| contents)
            };
            let fetched = pool::map(&wanted, pool::READERS, fetch)?;
            contents
                .iter_mut()
                .filter(|slot| slot.is_none())
                .zip(&fetched)
                .for_each(|(slot, new)| *slot = Some(new.clone()));
            wanted.iter().zip(fetched).for_each(|((_, file), new)| bundles.contents.keep(*file, new));
        }
        let mut parcels = Vec::new();
        for ((link, request), contents) in requests.iter().zip(contents.into_iter().flatten()) {
            for entry in &request.entries {
                parcels.push(link.parcel(entry, &contents, 0)?);
            }
        }
        Ok(parcels)
    }

    /// History is a chain, which would cost a round trip for each bundle. So this guesses the next ones: those that
    /// were pushed before `last`, unless the store seems to have them.
    fn bundles_after(&self, last: RemoteFile, bundles: &mut Bundles) -> Result<Vec<(&Link, RemoteFile)>> {
        let listed = self.sources.iter().flat_map(|source| {
            source.indexes.iter().rev().flat_map(|index| index.files()).map(|listed| (&source.link, listed))
        });
        let (mut ahead, mut budget_bytes) = (Vec::new(), bundles.needed_bytes.max(BUNDLE_BYTES_AHEAD_MIN));
        for (link, listed) in listed.skip_while(|(_, listed)| listed.file != last) {
            let file = listed.file;
            if file.kind != Kind::Bundle || bundles.fetched.contains(&file) || self.chunks.holds(listed.first_chunk)? {
                continue;
            } else if file.size_bytes > budget_bytes || ahead.len() == BUNDLES_AHEAD_MAX {
                break;
            }
            budget_bytes -= file.size_bytes;
            bundles.fetched.insert(file);
            ahead.push((link, file));
        }
        Ok(ahead)
    }

    /// Returns their children.
    fn copy_pages(&self, found: &[(usize, Entry)], landing: &Landing, meter: &Meter) -> Result<Vec<ChunkId>> {
        let requests = plan_among(self.sources, found);
        meter.expect(requests.iter().map(|(_, request)| request.size_bytes()).sum())?;
        let copy = |(link, request): &(&Link, Request)| {
            let parcels = link.parcels(request)?;
            parcels.iter().try_for_each(|parcel| landing.add(parcel))?;
            meter.advance(request.size_bytes())?;
            Ok(parcels.iter().flat_map(Parcel::children).copied().collect::<Vec<_>>())
        };
        Ok(pool::map(&requests, pool::READERS, copy)?.concat())
    }
}

/// A file of a remote, by its name there, or a range of it.
pub type FilePart = (String, Option<Range<u64>>);

/// What a lazy clone of `source` asks for when it reads all that `roots` reach, for loading a cache with.
pub fn parts_needed(source: &Source, mut roots: Vec<Chunk>) -> Result<Vec<FilePart>> {
    let (mut seen, mut paged) = (HashSet::default(), Vec::new());
    while !roots.is_empty() {
        let mut parents = Vec::new();
        for chunk in roots.into_iter().filter(|chunk| seen.insert(chunk.id())) {
            let Some(entry) = source.find(chunk.id())? else { continue };
            paged.extend(entry.outline.has_pages.then_some(entry));
            parents.extend(entry.outline.has_children.then_some(chunk));
        }
        roots = Vec::new();
        for batch in parents.chunks(4 * pool::READERS) {
            Chunk::fetch_all(batch)?;
            for parent in batch {
                roots.extend(parent.children()?);
            }
        }
    }
    let metadata = source.indexes.iter().flat_map(|index| {
        index.files().iter().map(|listed| listed.file).filter(|file| file.kind == Kind::Bundle).chain([index.file()])
    });
    let ranges = Request::plan(paged).into_iter().map(|request| (request.file.name(), Some(request.range)));
    Ok([refs::FILE.to_owned()]
        .into_iter()
        .chain(metadata.map(|file| file.name()))
        .map(|name| (name, None))
        .chain(ranges)
        .collect())
}
