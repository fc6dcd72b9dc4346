//! An experiment's results: the query that joins its dyed units to their metrics, and what follows from the answer.

use std::sync::Arc;

use coppice_experiments::Image;
use coppice_repo::Root;
use coppice_table::Schema;
use coppice_types::{SqlType, Value, quote_identifier};
use serde::Serialize;

use crate::statistics::{Sample, compare, fit};
use crate::{Comparison, DyeOptions, Dyeing, Error, Result, When, parse_pair};

/// The usual bar: the check is run on every experiment, so it must rarely cry wolf.
const MISMATCH_P_VALUE: f64 = 0.001;

#[derive(Clone, Debug, clap::Args)]
pub struct ReportOptions {
    experiment: String,
    /// The table of units, such as users
    table: String,
    /// Its column that the experiment hashes
    column: String,
    /// The revision whose experiments apply
    #[arg(default_value = "WORKING")]
    pub revision: String,
    /// A numeric column, which is summed for each unit; may be repeated
    #[arg(short, long = "metric", value_name = "COLUMN", required = true)]
    metrics: Vec<String>,
    /// The table that has the metrics [default: the table of units]
    #[arg(long, value_name = "TABLE")]
    from: Option<String>,
    /// Its column of units [default: the one named as the hash key, or else as in the table of units]
    #[arg(long, value_name = "COLUMN", requires = "from")]
    on: Option<String>,
    /// Leave out of the means, and not count as 0, the units that have no row there
    #[arg(long, requires = "from")]
    skip_absent: bool,
    /// The group to compare with [default: the first]
    #[arg(long, value_name = "GROUP")]
    control: Option<String>,
    /// The level of the intervals
    #[arg(long, value_name = "SHARE", default_value_t = 0.95, value_parser = parse_confidence)]
    confidence: f64,
    /// Take an attribute from a column of another name, or with NAME= from none; may be repeated
    #[arg(short, long = "attribute", value_name = "NAME=COLUMN", value_parser = parse_pair)]
    attributes: Vec<(String, String)>,
}

fn parse_confidence(word: &str) -> Result<f64, &'static str> {
    word.parse()
        .ok()
        .filter(|share| (0.5..1.0).contains(share))
        .ok_or("expected a share from 0.5 up to 1, such as 0.95")
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub experiment: String,
    pub revision: String,
    pub control: String,
    pub confidence: f64,
    pub groups: Vec<GroupReport>,
    pub sample_ratio_p_value: Option<f64>,
    pub sample_ratio_mismatch: bool,
    pub metrics: Vec<MetricReport>,
}

#[derive(Debug, Serialize)]
pub struct GroupReport {
    pub group: String,
    pub units: u64,
    pub expected_units: f64,
}

/// One metric in one group.
#[derive(Debug, Serialize)]
pub struct MetricReport {
    pub metric: String,
    pub group: String,
    /// Those that have a value.
    pub units: u64,
    pub mean: Option<f64>,
    pub difference: Option<f64>,
    /// `None` for the control, and where there is too little data.
    pub interval: Option<Comparison>,
}

pub struct ReportPlan {
    options: ReportOptions,
    revision: String,
    /// Each group's name and share.
    groups: Vec<(String, f64)>,
    control: usize,
    query: String,
}

impl ReportPlan {
    /// `data` has the units and the metrics.
    pub fn new(image: Arc<Image>, data: &Root, options: ReportOptions) -> Result<Self> {
        let name = &options.experiment;
        let experiment = image.experiment(name).ok_or_else(|| Error::UnknownExperiment(name.clone()))?;
        let dye = DyeOptions {
            table: options.table.clone(),
            column: options.column.clone(),
            revision: image.revision().to_owned(),
            experiments: vec![name.clone()],
            attributes: options.attributes.clone(),
            // Reports are mostly wanted once an experiment has ended.
            at: When::any(),
        };
        let (units, hash_key) = (data.existing_table(&options.table)?, experiment.hash_key());
        let (dyeing, warnings) = Dyeing::new(image.clone(), &units, &dye)?;
        warnings.into_iter().next().map_or(Ok(()), Err)?;
        // Finer units would not be independent, and the intervals would be too narrow.
        if dye.column_for(hash_key, units.schema(), &image)? != units.schema().position_named(&options.column) {
            return Err(Error::WrongUnit {
                experiment: name.clone(),
                hash_key: hash_key.into(),
                column: options.column,
            });
        }
        let metrics = data.existing_table(options.from.as_ref().unwrap_or(&options.table))?;
        let query = options.query(&dye, &dyeing.schema().columns[0].ty, hash_key, metrics.schema())?;
        let outcomes: usize = experiment.groups().map(|(_, outcomes)| outcomes).sum();
        let groups = experiment.groups().map(|(name, own)| (name.to_owned(), own as f64 / outcomes.max(1) as f64));
        let groups: Vec<_> = groups.collect();
        let control = options.control.as_ref().map_or(Ok(0), |group| {
            let unknown = || Error::UnknownGroup { experiment: name.clone(), group: group.clone() };
            groups.iter().position(|(name, _)| name == group).ok_or_else(unknown)
        })?;
        Ok(Self { revision: image.revision().to_owned(), options, groups, control, query })
    }

    /// Gives each group's name and size, and then a count, a mean and a variance for each metric.
    pub fn query(&self) -> &str {
        &self.query
    }

    /// `rows` is the answer to `query`.
    pub fn finish(self, rows: &[Vec<Value>]) -> Report {
        let Self { options, revision, groups, control, .. } = self;
        let cell =
            |group: &str, column: usize| rows.iter().find(|row| row[0].as_str() == Some(group)).map(|row| &row[column]);
        let count = |group: &str, column| cell(group, column).and_then(Value::as_integer).unwrap_or(0) as u64;
        let number =
            |group: &str, column| if let Value::Double(number) = cell(group, column)? { Some(*number) } else { None };
        let control = &groups[control].0;
        let mut metrics = Vec::new();
        for (metric, first) in options.metrics.iter().zip((2..).step_by(3)) {
            let mean = |group| number(group, first + 1);
            let sample = |group| {
                Some(Sample {
                    count: count(group, first) as f64,
                    mean: mean(group)?,
                    variance: number(group, first + 2)?,
                })
            };
            metrics.extend(groups.iter().map(|(group, _)| {
                let other = Some(control).filter(|control| *control != group);
                MetricReport {
                    metric: metric.clone(),
                    group: group.clone(),
                    units: count(group, first),
                    mean: mean(group),
                    difference: other.and_then(|other| Some(mean(group)? - mean(other)?)),
                    interval: other.and_then(|other| compare(sample(group)?, sample(other)?, options.confidence)),
                }
            }));
        }
        let total: u64 = groups.iter().map(|(group, _)| count(group, 1)).sum();
        let sizes = groups.iter().map(|(group, share)| GroupReport {
            group: group.clone(),
            units: count(group, 1),
            expected_units: share * total as f64,
        });
        let sizes: Vec<_> = sizes.collect();
        let p_value = fit(sizes.iter().map(|group| (group.units as f64, group.expected_units)));
        Report {
            experiment: options.experiment,
            revision,
            control: control.clone(),
            confidence: options.confidence,
            groups: sizes,
            sample_ratio_p_value: p_value,
            sample_ratio_mismatch: p_value.is_some_and(|p_value| p_value < MISMATCH_P_VALUE),
            metrics,
        }
    }
}

impl ReportOptions {
    /// Whitelisted units were not drawn at random, so they are left out.
    fn query(&self, dye: &DyeOptions, unit_type: &SqlType, hash_key: &str, schema: &Schema) -> Result<String> {
        let table = self.from.as_ref().unwrap_or(&self.table);
        let column = |name: &str| {
            let found = schema.position_named(name).map(|position| &schema.columns[position]);
            found.ok_or_else(|| Error::UnknownColumn { table: table.clone(), column: name.to_owned() })
        };
        let key = match &self.on {
            Some(name) => column(name)?,
            // Where both exist, a column such as `id` is the row's own.
            None if self.from.is_some() => column(hash_key).or_else(|_| column(&self.column))?,
            None => column(&self.column)?,
        };
        // SQL compares text with a number as two doubles, which would join different long ids.
        let as_key = |name: &str| {
            if key.ty.is_text() == unit_type.is_text() { name.to_owned() } else { format!("CAST({name} AS CHAR)") }
        };
        let (mut sums, mut figures) = (String::new(), String::new());
        for (number, name) in self.metrics.iter().enumerate() {
            if !column(name)?.ty.is_numeric() {
                return Err(Error::NotANumber(name.clone()));
            }
            sums += &format!(", SUM(CAST({} AS DOUBLE)) AS v{number}", quote_identifier(name));
            let value =
                if self.skip_absent { format!("v{number}") } else { format!("IF(m.unit IS NULL, 0e0, v{number})") };
            figures += &format!(", COUNT({value}), AVG({value}), VAR_SAMP({value})");
        }
        Ok(format!(
            "SELECT d.`group`, COUNT(*){figures} \
             FROM (SELECT DISTINCT {} AS unit, `group` FROM {} WHERE bucket IS NOT NULL) d \
             LEFT JOIN (SELECT {} AS unit{sums} FROM {} GROUP BY 1) m ON m.unit = d.unit GROUP BY d.`group`",
            as_key("unit"),
            dye.to_sql(),
            as_key(&quote_identifier(&key.name)),
            quote_identifier(table),
        ))
    }
}
