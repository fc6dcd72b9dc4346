//! The configuration as people write it: one struct for each table's row, not yet checked.
//!
//! The scheme is that of Tang et al., "Overlapping Experiment Infrastructure" (2010). A layer hashes every unit that
//! reaches it to a bucket, and gives ranges of buckets to experiments and to domains. A domain holds further layers.

use std::ops::Range;
use std::str::FromStr;

use crate::{BUCKETS, HashVersion};

/// The attribute that a layer hashes unless it names another.
pub const DEFAULT_HASH_KEY: &str = "user_id";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Model {
    pub parameters: Vec<Parameter>,
    pub layers: Vec<Layer>,
    pub domains: Vec<Domain>,
    pub experiments: Vec<Experiment>,
    pub groups: Vec<Group>,
    pub values: Vec<GroupValue>,
    pub targets: Vec<Target>,
    pub whitelist: Vec<WhitelistEntry>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub ty: ValueType,
    pub default_value: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    pub name: String,
    /// With none, all traffic reaches the layer.
    pub domain: Option<String>,
    pub kind: LayerKind,
    pub hash_key: String,
    /// By default `layer:` and the name.
    pub seed: Option<String>,
    pub hash_version: HashVersion,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Domain {
    pub name: String,
    pub layer: String,
    pub buckets: Range<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Experiment {
    pub name: String,
    pub layer: String,
    pub buckets: Range<i64>,
    /// The share of the units in its buckets that take part, from 0 to 1.
    pub traffic: f64,
    /// Seconds since 1970, UTC.
    pub starts_at: Option<i64>,
    pub ends_at: Option<i64>,
    /// By default the layer's.
    pub hash_key: Option<String>,
    /// By default the name.
    pub seed: Option<String>,
    pub hash_version: HashVersion,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub experiment: String,
    pub name: String,
    /// Orders an experiment's groups. The first is the control.
    pub position: i64,
    /// An experiment whose groups have none is split evenly.
    pub weight: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupValue {
    pub experiment: String,
    pub group: String,
    pub parameter: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub experiment: String,
    pub attribute: String,
    pub operator: Operator,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WhitelistEntry {
    pub experiment: String,
    /// A value of the experiment's hash key.
    pub unit: String,
    pub group: String,
}

impl Layer {
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            domain: None,
            kind: LayerKind::Experiment,
            hash_key: DEFAULT_HASH_KEY.to_owned(),
            seed: None,
            hash_version: HashVersion::V2,
        }
    }

    pub fn seed(&self) -> String {
        self.seed.clone().unwrap_or_else(|| format!("layer:{}", self.name))
    }
}

impl Experiment {
    /// One that always runs, on all of its layer.
    pub fn new(name: impl Into<String>, layer: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            layer: layer.into(),
            buckets: 0..BUCKETS.into(),
            traffic: 1.0,
            starts_at: None,
            ends_at: None,
            hash_key: None,
            seed: None,
            hash_version: HashVersion::V2,
        }
    }

    pub fn seed(&self) -> &str {
        self.seed.as_deref().unwrap_or(&self.name)
    }
}

/// An enum whose variants are written as words. Images store a variant as its place in the list, so add to the end.
macro_rules! words {
    ($(#[$about:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn word(self) -> &'static str {
                [$($word),*][self as usize]
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|variant| variant.word().eq_ignore_ascii_case(text));
                found.copied().ok_or_else(|| format!("one of {}", [$($word),*].join(", ")))
            }
        }
    };
}

words!(ValueType {
    Boolean = "boolean",
    Integer = "integer",
    Double = "double",
    String = "string",
    Json = "json",
});

words!(
    /// A launch layer's values stand in for the defaults, so experiments override them.
    LayerKind {
        Experiment = "experiment",
        Launch = "launch",
    }
);

words!(Operator {
    Equal = "=",
    NotEqual = "!=",
    In = "in",
    NotIn = "not in",
    Less = "<",
    LessOrEqual = "<=",
    Greater = ">",
    GreaterOrEqual = ">=",
    VersionBelow = "version <",
    VersionAtLeast = "version >=",
});

words!(
    /// The tables that hold a model.
    Table {
        Parameters = "experiment_parameters",
        Layers = "experiment_layers",
        Domains = "experiment_domains",
        Experiments = "experiments",
        Groups = "experiment_groups",
        Values = "experiment_values",
        Targets = "experiment_targets",
        Whitelist = "experiment_whitelist",
    }
);
