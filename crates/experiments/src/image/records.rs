//! The structs that an image is made of. They are little-endian and unpadded, and refer to each other by offset.
//!
//! Any change here is a new `FORMAT_VERSION`, and a change to the table in docs/experiments.md.

use std::marker::PhantomData;
use std::ops::Range;

use zerocopy::little_endian::{F64, I64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub(crate) trait Record: FromBytes + IntoBytes + Immutable + KnownLayout + Unaligned + Copy {}

impl<T: FromBytes + IntoBytes + Immutable + KnownLayout + Unaligned + Copy> Record for T {}

macro_rules! records {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
        #[repr(C)]
        $item
    )*};
}

pub(crate) type Text = List<u8>;

records! {
    pub(crate) struct Link<T> {
        pub offset: U32,
        pub target: PhantomData<T>,
    }

    pub(crate) struct List<T> {
        pub first: Link<T>,
        pub count: U32,
    }

    pub(crate) struct Header {
        pub magic: [u8; 8],
        pub version: U32,
        pub length: U32,
        /// XXH3 of all that follows it.
        pub checksum: U64,
        pub revision: Text,
        /// Finds parameters by name; see `index`.
        pub index: List<U32>,
        pub parameters: List<Link<Parameter>>,
        /// Those that have experiments.
        pub layers: List<Layer>,
        /// Every attribute that is hashed or targeted.
        pub attributes: List<Text>,
    }

    pub(crate) struct Parameter {
        pub name: Text,
        pub default: Value,
        /// Copies of the layers that set it, each with only the rules that do. Launch layers come last.
        pub layers: List<Layer>,
    }

    pub(crate) struct Value {
        /// A `ValueType`, or `UNSET`.
        pub ty: u8,
        /// A 64-bit number, or a `Text`.
        pub bits: [u8; 8],
    }

    pub(crate) struct Layer {
        pub name: Text,
        pub is_launch: u8,
        /// The domains that it lies in, outermost first.
        pub gates: List<Gate>,
        pub split: Split,
        /// In order of their buckets.
        pub rules: List<Rule>,
    }

    pub(crate) struct Gate {
        pub domain: Text,
        pub split: Split,
        pub buckets: Buckets,
    }

    /// How a layer gives a unit its bucket.
    pub(crate) struct Split {
        pub hasher: Hasher,
        pub whitelists: List<Whitelist>,
    }

    pub(crate) struct Hasher {
        /// A `HashVersion`, or `UNDIVIDED`.
        pub version: u8,
        pub attribute: Text,
        pub seed: Text,
        /// FNV of the seed, with which version 2 starts.
        pub seed_state: U32,
    }

    pub(crate) struct Whitelist {
        pub attribute: Text,
        /// In order of their hashes.
        pub pins: List<Pin>,
    }

    /// Puts a unit in a bucket of the experiment that lists it, or of a domain on the way there.
    pub(crate) struct Pin {
        /// XXH3 of the unit.
        pub hash: U64,
        pub unit: Text,
        pub ends_at: I64,
        pub bucket: U16,
        pub group: U16,
    }

    pub(crate) struct Rule {
        /// With n rules, the search for bucket b starts at the rule that rule `b * n / BUCKETS` names here.
        pub search_start: U16,
        pub buckets: Buckets,
        pub experiment: Link<Experiment>,
        /// A copy of the experiment's, with which hashing starts while that record is still on its way from memory.
        pub seed_state: U32,
        /// One for each group. Empty in the header's layers.
        pub values: List<Value>,
    }

    pub(crate) struct Experiment {
        pub name: Text,
        pub starts_at: I64,
        pub ends_at: I64,
        pub hasher: Hasher,
        pub conditions: List<Condition>,
        pub groups: List<Group>,
    }

    pub(crate) struct Condition {
        pub attribute: Text,
        /// An `Operator`.
        pub operator: u8,
        pub number: F64,
        /// Sorted.
        pub texts: List<Text>,
    }

    pub(crate) struct Group {
        pub name: Text,
        pub buckets: Buckets,
    }

    pub(crate) struct Buckets {
        pub start: U16,
        pub end: U16,
    }
}

impl<T> Link<T> {
    #[inline]
    pub fn at(offset: u32) -> Self {
        Self { offset: offset.into(), target: PhantomData }
    }
}

impl Value {
    /// The group leaves the parameter as it would be without the experiment.
    pub const UNSET: Self = Self { ty: u8::MAX, bits: [0; 8] };
}

impl Hasher {
    /// One experiment or domain has the whole layer, so every unit is in bucket 0 and needs no hash key.
    pub const UNDIVIDED: u8 = 0;
}

impl Buckets {
    pub fn new(range: Range<u16>) -> Self {
        Self { start: range.start.into(), end: range.end.into() }
    }

    #[inline]
    pub fn range(self) -> Range<u16> {
        self.start.get()..self.end.get()
    }

    #[inline]
    pub fn contains(self, bucket: u16) -> bool {
        bucket.wrapping_sub(self.start.get()) < self.end.get().wrapping_sub(self.start.get())
    }
}
