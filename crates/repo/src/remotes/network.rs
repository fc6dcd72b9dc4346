//! How a repository reaches its remotes, and how a partial clone's store comes to borrow from them.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use coppice_remote::{Address, Cache, Connector, Link, RemoteLender, Shelf, Source, connect};
use coppice_store::{ChunkId, Disk, Refs, Store};
use parking_lot::Mutex;

use super::{Partial, Remote};
use crate::Result;
use crate::format::refs;
use crate::snapshot::named;

pub(super) const CACHE_FOLDER: &str = "cache";

#[derive(Clone)]
pub struct Network {
    pub connector: Connector,
    /// For what a partial clone borrows, in place of a cache in its own folder.
    pub cache: Option<Arc<Cache>>,
}

impl Default for Network {
    fn default() -> Self {
        Self { connector: Arc::new(connect), cache: None }
    }
}

pub(crate) struct Borrowing {
    network: Network,
    cache_folder: Option<PathBuf>,
    shelf: OnceLock<Arc<Shelf>>,
    /// One for each address, so that its connections are used again.
    links: Mutex<Vec<Link>>,
    /// The remotes' chunks that the store's lender was made from.
    lent_by: Mutex<Vec<ChunkId>>,
}

impl Borrowing {
    pub fn new(network: Network, disk: &dyn Disk) -> Self {
        let cache_folder = disk.real_path().map(|folder| folder.join(CACHE_FOLDER));
        Self { network, cache_folder, shelf: OnceLock::new(), links: Mutex::default(), lent_by: Mutex::default() }
    }

    pub(super) fn link(&self, address: &Address) -> Link {
        let mut links = self.links.lock();
        links.iter().find(|link| link.address() == address).cloned().unwrap_or_else(|| {
            let link = Link::new(address.clone(), self.network.connector.clone());
            links.push(link.clone());
            link
        })
    }

    /// Every remote, as it was last seen.
    pub(super) fn sources(&self, refs: &Refs) -> Result<Vec<Source>> {
        Remote::all(refs)?.iter().map(|remote| remote.source(self.link(&remote.address))).collect()
    }

    /// If the store is a partial clone's, gives it a lender that is up to date.
    pub fn attach(&self, store: &Store) -> Result<()> {
        let Some(partial) = store.refs().get(refs::PARTIAL) else { return Ok(()) };
        let ids: Vec<_> = named(store.refs(), refs::REMOTES).map(|(_, remote)| remote.chunk.id()).collect();
        let mut lent_by = self.lent_by.lock();
        if !store.chunks().has_lender() || *lent_by != ids {
            let shelf = self.shelf(Partial::load(&partial.chunk)?.cache_bytes);
            store.chunks().borrow_from(Arc::new(RemoteLender { sources: self.sources(store.refs())?, shelf }));
            *lent_by = ids;
        }
        Ok(())
    }

    fn shelf(&self, cache_bytes: u64) -> Arc<Shelf> {
        let (given, folder) = (self.network.cache.clone(), self.cache_folder.clone());
        // A clone in a folder that cannot be written is still readable.
        let open = move || given.or_else(|| Cache::open_shared(&folder?, cache_bytes).ok().map(Arc::new));
        self.shelf.get_or_init(|| Arc::new(Shelf::new(open))).clone()
    }
}
