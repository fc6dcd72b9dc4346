//! The facts about the server, as rows of information_schema.

use coppice_types::Value;

use super::{CHARACTER_SET, COLLATION};
use crate::Session;
use crate::listing::row;

pub(super) fn character_sets() -> Vec<Vec<Value>> {
    vec![
        row!["binary", "binary", "Binary pseudo charset", 1_i64],
        row![CHARACTER_SET, COLLATION, "UTF-8 Unicode", 4_i64],
    ]
}

pub(super) fn collations() -> Vec<Vec<Value>> {
    vec![
        row!["binary", "binary", 63_i64, "Yes", "Yes", 1_i64, "NO PAD"],
        row![COLLATION, CHARACTER_SET, 309_i64, "Yes", "Yes", 1_i64, "NO PAD"],
    ]
}

/// Clients take transactions and foreign keys to need this name.
pub(super) fn engines() -> Vec<Vec<Value>> {
    vec![row!["InnoDB", "DEFAULT", "Coppice's versioned column storage", "YES", "NO", "YES"]]
}

impl Session {
    /// Others' sessions are shown only to an administrator.
    pub(super) fn process_list(&self, shown_characters: usize) -> Vec<Vec<Value>> {
        let is_administrator = self.is_administrator();
        let processes = self.engine.processes().list();
        let rows = processes.iter().filter_map(|process| {
            let activity = process.activity.lock();
            let statement: String =
                String::from_utf8_lossy(&activity.statement).chars().take(shown_characters).collect();
            let (command, state) = if activity.is_running { ("Query", "executing") } else { ("Sleep", "") };
            let (id, seconds) = (i64::from(process.id), activity.since.elapsed().as_secs() as i64);
            let info = activity.is_running.then_some(statement);
            (is_administrator || activity.user == self.user.name).then(|| {
                row![id, &*activity.user, &*activity.host, activity.database.as_deref(), command, seconds, state, info]
            })
        });
        rows.collect()
    }

    pub(super) fn status(&self) -> Vec<Vec<Value>> {
        let processes = self.engine.processes().list();
        let running = processes.iter().filter(|process| process.activity.lock().is_running).count();
        vec![
            row!["Threads_connected", processes.len().to_string()],
            row!["Threads_running", running.to_string()],
            row!["Uptime", self.engine.uptime().as_secs().to_string()],
        ]
    }
}
