//! `coppice diff OLD_FILE NEW_FILE`: two files as revisions of a repository that lasts as long as the command.

use std::path::Path;
use std::sync::Arc;

use coppice_formats::{FileType, ReadOptions, Source};
use coppice_import::load_for_comparison;
use coppice_repo::{Identity, Repository, Revision};
use tempfile::TempDir;

use crate::commands::table::{refusal, warn};
use crate::context::Owner;
use crate::error::{CliError, Result};

const BRANCH: &str = "main";

#[derive(clap::Args)]
pub(super) struct FileArgs {
    /// Match rows by these columns [default: compare whole rows]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', conflicts_with_all = ["staged", "merge_base", "tables"])]
    pk: Vec<String>,
    #[command(flatten)]
    options: ReadOptions,
}

pub(super) struct Compared {
    pub revisions: (Revision, Revision),
    _folder: TempDir,
}

impl FileArgs {
    /// Takes `words` if they name two files, and not revisions or tables.
    pub fn load(&self, words: &mut Vec<String>) -> Result<Option<Compared>> {
        let paths = || words.iter().map(Path::new);
        let are_files =
            words.len() == 2 && paths().all(|path| FileType::of_path(path).is_some()) && paths().any(Path::is_file);
        if !are_files && self.pk.is_empty() && self.options.file_type.is_none() {
            return Ok(None);
        }
        let paths: [String; 2] = std::mem::take(words).try_into().map_err(|_| {
            CliError::new("expected two files").hint("Name both, as in `coppice diff --pk id old.csv new.csv`.")
        })?;
        let labels = paths.each_ref().map(|path| format!("{path}: "));
        let open = |side: usize| {
            Source::open(Path::new(&paths[side]), self.options.clone())
                .map_err(|error| refusal(error.into(), &labels[side]))
        };
        let (sources, folder) = ([open(0)?, open(1)?], TempDir::with_prefix("coppice-")?);
        let nobody = Identity { name: "root".to_owned(), email: "root@localhost".to_owned() };
        let mut transaction = Repository::init(folder.path(), &nobody, BRANCH)?.begin(BRANCH, Arc::new(Owner))?;
        let sides = load_for_comparison(&mut transaction, &table_name(&paths[1]), sources, &self.pk, &self.options)
            .map_err(|(side, error)| refusal(*error, &labels[side]))?;
        sides.iter().zip(&labels).try_for_each(|((_, report), label)| warn(report, label))?;
        let [(old, _), (new, _)] = sides;
        Ok(Some(Compared { revisions: (old, new), _folder: folder }))
    }
}

/// What headings and SQL patches call the table: the first word of the file's name.
fn table_name(path: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or(path);
    let word: String = file.chars().take_while(|c| c.is_alphanumeric() || matches!(c, '_' | '-')).take(64).collect();
    let is_reserved = ["dolt_", "coppice_"].iter().any(|prefix| word.to_ascii_lowercase().starts_with(prefix));
    if word.is_empty() || is_reserved { "file".to_owned() } else { word }
}
