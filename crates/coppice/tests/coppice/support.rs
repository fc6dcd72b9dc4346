use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// A repository in a folder of its own, driven through the binary.
pub struct Shop(TempDir);

impl Shop {
    /// A folder with no repository.
    pub fn bare() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn new() -> Self {
        let shop = Self::bare();
        shop.run(&["init", "--name", "Test", "--email", "test@example.com"]);
        shop
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path().join(name), contents).unwrap();
        self.path().join(name)
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_coppice"));
        command
            .args(words)
            .current_dir(self.path())
            .env("XDG_CONFIG_HOME", self.path().join("settings"))
            .env("TZ", "UTC");
        command
    }

    pub fn output(&self, words: &[&str]) -> Output {
        self.command(words).output().unwrap()
    }

    /// Standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, words: &[&str]) -> String {
        let output = self.output(words);
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Standard output and standard error of a command that must exit with 1.
    #[track_caller]
    pub fn refusal(&self, words: &[&str]) -> String {
        let output = self.output(words);
        assert_eq!(output.status.code(), Some(1), "{words:?}: {output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// The result as CSV.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.run(&["sql", "-r", "csv", "-q", sql])
    }

    #[track_caller]
    pub fn commit_sql(&self, sql: &str, message: &str) {
        self.sql(sql);
        self.run(&["commit", "-Am", message]);
    }
}
