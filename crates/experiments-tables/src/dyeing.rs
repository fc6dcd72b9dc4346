//! Dyes the rows of a table, whose columns stand for attributes.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, StringViewArray, UInt32Array};
use arrow_buffer::NullBuffer;
use arrow_select::take::take;
use coppice_experiments::model::DEFAULT_HASH_KEY;
use coppice_experiments::{Dye, Dyed, Image, Label};
use coppice_table::{Batch, Column, Scan, Schema, Table};
use coppice_types::{SqlType, Value, quote_string, value_at, write_text};

use crate::{Error, Result, When, parse_pair};

/// The words of `coppice experiment dye`, which are also the arguments of `experiment_dye`.
#[derive(Clone, Debug, clap::Args)]
pub struct DyeOptions {
    /// The table of units, such as users
    pub table: String,
    /// Its column that identifies a unit
    pub column: String,
    /// The revision whose experiments apply
    #[arg(default_value = "WORKING")]
    pub revision: String,
    /// Dye for this experiment alone; may be repeated
    #[arg(short, long = "experiment", value_name = "NAME")]
    pub experiments: Vec<String>,
    /// Take an attribute from a column of another name, or with NAME= from none; may be repeated
    #[arg(short, long = "attribute", value_name = "NAME=COLUMN", value_parser = parse_pair)]
    pub attributes: Vec<(String, String)>,
    /// A time in UTC, or `any` to ignore starts and ends
    #[arg(long, value_name = "TIME", default_value = "now")]
    pub at: When,
}

impl DyeOptions {
    /// The call of the table function.
    pub fn to_sql(&self) -> String {
        let mut words = vec![format!("--at={}", self.at.text)];
        words.extend(self.experiments.iter().map(|name| format!("--experiment={name}")));
        words.extend(self.attributes.iter().map(|(name, column)| format!("--attribute={name}={column}")));
        words.extend(["--", &self.table, &self.column, &self.revision].map(str::to_owned));
        format!("experiment_dye({})", words.iter().map(|word| quote_string(word)).collect::<Vec<_>>().join(", "))
    }

    fn is_named(&self, attribute: &str) -> bool {
        self.attributes.iter().any(|(name, _)| name == attribute)
    }

    fn position(&self, schema: &Schema, column: &str) -> Result<usize> {
        schema
            .position_named(column)
            .ok_or_else(|| Error::UnknownColumn { table: self.table.clone(), column: column.into() })
    }

    /// The column that is named for an attribute, or has its name. The units' column stands for `user_id`, unless it
    /// is another attribute's.
    pub(crate) fn column_for(&self, attribute: &str, schema: &Schema, image: &Image) -> Result<Option<usize>> {
        let own = |attribute: &str| match self.attributes.iter().rfind(|(name, _)| name == attribute) {
            Some((_, column)) if column.is_empty() => Ok(None),
            Some((_, column)) => self.position(schema, column).map(Some),
            None => Ok(schema.position_named(attribute)),
        };
        let (found, unit) = (own(attribute)?, self.position(schema, &self.column)?);
        let is_taken = || image.attributes().any(|other| own(other).is_ok_and(|at| at == Some(unit)));
        Ok(found
            .or_else(|| (attribute == DEFAULT_HASH_KEY && !self.is_named(attribute) && !is_taken()).then_some(unit)))
    }
}

/// Gives `unit`, `experiment`, `group` and `bucket`, in parts that any thread can read.
pub struct Dyeing {
    dye: Dye,
    schema: Arc<Schema>,
    /// Of the unit, and then of the attributes that have a column.
    scan: Scan,
    /// For each attribute, its place in the scan and its type.
    sources: Vec<Option<(usize, SqlType)>>,
    /// By label, the experiment's name and the group's.
    names: [StringViewArray; 2],
}

impl Dyeing {
    /// Also gives a warning for each attribute that has no column, and which every unit therefore lacks.
    pub fn new(image: Arc<Image>, table: &Table, options: &DyeOptions) -> Result<(Self, Vec<Error>)> {
        let (schema, wanted) = (table.schema(), &options.experiments);
        if let Some(name) = wanted.iter().find(|name| image.experiment(name).is_none()) {
            return Err(Error::UnknownExperiment(name.clone()));
        }
        if let Some((name, _)) =
            options.attributes.iter().find(|(name, _)| image.attributes().all(|known| known != name))
        {
            return Err(Error::UnknownAttribute(name.clone()));
        }
        let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name);
        let dye = Dye::new(image.clone(), is_wanted, options.at.moment);
        let unit = options.position(schema, &options.column)?;
        let (mut positions, mut sources, mut warnings) = (vec![unit], Vec::new(), Vec::new());
        for attribute in dye.attributes() {
            let Some(position) = options.column_for(attribute, schema, &image)? else {
                if !options.is_named(attribute) {
                    warnings.push(Error::MissingAttribute {
                        table: options.table.clone(),
                        attribute: attribute.to_owned(),
                    });
                }
                sources.push(None);
                continue;
            };
            let Column { name, ty, .. } = &schema.columns[position];
            if ty.is_binary() {
                return Err(Error::BinaryAttribute(name.clone()));
            }
            sources.push(Some((if position == unit { 0 } else { positions.len() }, ty.clone())));
            positions.extend((position != unit).then_some(position));
        }
        let names = |name: fn(&Label) -> &str| StringViewArray::from_iter_values(dye.labels().iter().map(name));
        let columns = [
            ("unit", schema.columns[unit].ty.clone()),
            ("experiment", SqlType::VarChar(16_383)),
            ("group", SqlType::VarChar(16_383)),
            ("bucket", SqlType::INT),
        ];
        let dyeing = Self {
            schema: Arc::new(Schema::new(columns.map(|(name, ty)| Column::new(name, ty)).into(), &[])),
            scan: table.scan(&positions, Vec::new())?,
            names: [names(|label| &label.experiment), names(|label| &label.group)],
            dye,
            sources,
        };
        Ok((dyeing, warnings))
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    /// At most this many.
    pub fn estimated_rows(&self) -> u64 {
        self.scan.row_count() * self.dye.layer_count() as u64
    }

    pub fn part_count(&self) -> usize {
        self.scan.part_count()
    }

    /// The columns at `positions`. Nothing is read until the first batch is asked for.
    pub fn read_part(
        self: Arc<Self>,
        part: usize,
        positions: Vec<usize>,
    ) -> impl Iterator<Item = Result<Batch>> + Send {
        let (mut opened, mut dyed) = (None, Dyed::default());
        let (mut units, mut rows) = (Vec::new(), 0..0);
        let mut next = move || {
            let batches = match &mut opened {
                Some(batches) => batches,
                None => opened.insert(self.scan.read_part(part)?),
            };
            while rows.is_empty() {
                let Some(batch) = batches.next().transpose()? else { return Ok(None) };
                (units, rows) = (batch.columns, 0..batch.row_count);
            }
            let block = rows.start..rows.end.min(rows.start + self.dye.block_rows());
            rows.start = block.end;
            self.dye_block(&units, block, &mut dyed, &positions).map(Some)
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn dye_block(&self, units: &[ArrayRef], rows: Range<usize>, dyed: &mut Dyed, positions: &[usize]) -> Result<Batch> {
        let units: Vec<_> = units.iter().map(|column| column.slice(rows.start, rows.len())).collect();
        let texts = self.sources.iter().map(|source| match source {
            Some((place, ty)) => as_text(&units[*place], ty),
            None => StringViewArray::new_null(rows.len()),
        });
        let texts: Vec<_> = texts.collect();
        let columns: Vec<Vec<_>> =
            texts.iter().map(|texts| texts.iter().map(Option::unwrap_or_default).collect()).collect();
        self.dye.run(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>(), dyed);
        let picked = |values: &dyn Array, places: &[u32]| take(values, &UInt32Array::from(places.to_vec()), None);
        let column = |position: &usize| match position {
            0 => picked(&units[0], &dyed.rows),
            1 | 2 => picked(&self.names[position - 1], &dyed.labels),
            _ => Ok(bucket_array(&dyed.buckets)),
        };
        let columns = positions.iter().map(column).collect::<Result<_, _>>().map_err(coppice_table::Error::from)?;
        Ok(Batch { columns, row_count: dyed.rows.len() })
    }
}

/// As services give attributes: numbers in decimal, and a BOOLEAN as `true` or `false`.
fn as_text(array: &ArrayRef, ty: &SqlType) -> StringViewArray {
    if let Some(texts) = array.as_string_view_opt() {
        return texts.clone();
    }
    let (mut texts, mut text) = (StringViewBuilder::with_capacity(array.len()), Vec::new());
    for row in 0..array.len() {
        text.clear();
        match value_at(array, row) {
            Value::Null => {}
            Value::Int(truth) if *ty == SqlType::Boolean => {
                text.extend(if truth == 0 { "false" } else { "true" }.bytes())
            }
            value => write_text(&value, ty, &mut text),
        }
        texts.append_value(String::from_utf8_lossy(&text));
    }
    texts.finish()
}

fn bucket_array(buckets: &[u16]) -> ArrayRef {
    let has_nulls = buckets.contains(&Dyed::WHITELISTED);
    let nulls = has_nulls.then(|| buckets.iter().map(|bucket| *bucket != Dyed::WHITELISTED).collect::<NullBuffer>());
    Arc::new(Int32Array::new(buckets.iter().map(|bucket| i32::from(*bucket)).collect(), nulls))
}
