//! The system variables that exist, with their defaults. Most are here because some client reads or sets them.

use coppice_types::Value;

pub(crate) const VERSION: &str = concat!("8.4.0-coppice-", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Switch(bool),
    Number(u64),
    Text(&'static str),
    /// The first is the default.
    Choice(&'static [&'static str]),
}

#[derive(Clone, Copy)]
pub(super) struct SystemVariable {
    pub name: &'static str,
    pub kind: Kind,
    pub is_settable: bool,
}

impl SystemVariable {
    pub fn all() -> impl Iterator<Item = Self> {
        let with = |is_settable| move |&(name, kind): &(&'static str, Kind)| Self { name, kind, is_settable };
        SETTABLE.iter().map(with(true)).chain(FIXED.iter().map(with(false)))
    }

    pub fn named(name: &str) -> Option<Self> {
        let name = match name {
            "dolt_allow_commit_conflicts" | "dolt_force_transaction_commit" => "coppice_allow_commit_conflicts",
            "tx_isolation" => "transaction_isolation",
            "tx_read_only" => "transaction_read_only",
            _ => name,
        };
        Self::all().find(|variable| variable.name == name)
    }

    pub fn default(self) -> Value {
        match self.kind {
            Kind::Switch(is_on) => is_on.into(),
            Kind::Number(number) => number.into(),
            Kind::Text(text) => text.into(),
            Kind::Choice(choices) => choices[0].into(),
        }
    }
}

use Kind::{Choice, Number, Switch, Text};

const SQL_MODE: &str = "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION";

const SETTABLE: &[(&str, Kind)] = &[
    // These change what statements do.
    ("autocommit", Switch(true)),
    ("coppice_allow_commit_conflicts", Switch(false)),
    ("coppice_query_path", Choice(&["AUTO", "ROWS", "ANALYTIC"])),
    ("cte_max_recursion_depth", Number(1000)),
    ("foreign_key_checks", Switch(true)),
    ("innodb_lock_wait_timeout", Number(50)),
    ("sql_mode", Text(SQL_MODE)),
    ("sql_safe_updates", Switch(false)),
    ("sql_select_limit", Number(u64::MAX)),
    ("time_zone", Text("SYSTEM")),
    ("transaction_isolation", Choice(&["REPEATABLE-READ", "READ-COMMITTED", "READ-UNCOMMITTED", "SERIALIZABLE"])),
    ("transaction_read_only", Switch(false)),
    ("wait_timeout", Number(28_800)),
    // These are only remembered.
    ("character_set_client", Text("utf8mb4")),
    ("character_set_connection", Text("utf8mb4")),
    ("character_set_database", Text("utf8mb4")),
    ("character_set_results", Text("utf8mb4")),
    ("character_set_server", Text("utf8mb4")),
    ("collation_connection", Text("utf8mb4_0900_bin")),
    ("collation_database", Text("utf8mb4_0900_bin")),
    ("collation_server", Text("utf8mb4_0900_bin")),
    ("default_storage_engine", Text("InnoDB")),
    ("group_concat_max_len", Number(u64::MAX)),
    ("gtid_purged", Text("")),
    ("information_schema_stats_expiry", Number(86_400)),
    ("innodb_strict_mode", Switch(true)),
    ("interactive_timeout", Number(28_800)),
    ("join_buffer_size", Number(262_144)),
    ("local_infile", Switch(true)),
    ("lock_wait_timeout", Number(31_536_000)),
    ("long_query_time", Number(10)),
    ("max_execution_time", Number(0)),
    ("max_heap_table_size", Number(16_777_216)),
    ("max_join_size", Number(u64::MAX)),
    ("net_read_timeout", Number(30)),
    ("net_write_timeout", Number(60)),
    ("optimizer_switch", Text("")),
    ("profiling", Switch(false)),
    ("session_track_schema", Switch(false)),
    ("session_track_state_change", Switch(false)),
    ("session_track_system_variables", Text("")),
    ("sort_buffer_size", Number(262_144)),
    ("sql_big_selects", Switch(true)),
    ("sql_log_bin", Switch(false)),
    ("sql_notes", Switch(true)),
    ("sql_quote_show_create", Switch(true)),
    ("sql_warnings", Switch(false)),
    ("terminology_use_previous", Text("NONE")),
    ("tmp_table_size", Number(16_777_216)),
    ("unique_checks", Switch(true)),
];

/// Setting one to the value that it has is accepted.
const FIXED: &[(&str, Kind)] = &[
    ("auto_increment_increment", Number(1)),
    ("auto_increment_offset", Number(1)),
    ("binlog_format", Text("ROW")),
    ("character_set_filesystem", Text("binary")),
    ("character_set_system", Text("utf8mb4")),
    ("default_collation_for_utf8mb4", Text("utf8mb4_0900_bin")),
    ("default_week_format", Number(0)),
    ("div_precision_increment", Number(4)),
    ("event_scheduler", Text("OFF")),
    ("explicit_defaults_for_timestamp", Switch(true)),
    ("gtid_executed", Text("")),
    ("gtid_mode", Text("OFF")),
    ("hostname", Text("localhost")),
    ("init_connect", Text("")),
    ("innodb_autoinc_lock_mode", Number(2)),
    ("innodb_default_row_format", Text("dynamic")),
    ("innodb_file_per_table", Switch(true)),
    ("innodb_read_only", Switch(false)),
    ("lc_time_names", Text("en_US")),
    ("license", Text("")),
    ("log_bin", Switch(false)),
    ("lower_case_file_system", Switch(false)),
    ("lower_case_table_names", Number(0)),
    ("max_allowed_packet", Number(crate::STATEMENT_BYTES_MAX as u64)),
    ("max_error_count", Number(1024)),
    ("net_buffer_length", Number(16_384)),
    ("performance_schema", Switch(false)),
    ("protocol_version", Number(10)),
    ("read_only", Switch(false)),
    ("server_id", Number(1)),
    ("socket", Text("")),
    ("sql_auto_is_null", Switch(false)),
    ("sql_generate_invisible_primary_key", Switch(false)),
    ("sql_require_primary_key", Switch(false)),
    ("super_read_only", Switch(false)),
    ("system_time_zone", Text("UTC")),
    ("version", Text(VERSION)),
    ("version_comment", Text("Coppice")),
    ("version_compile_machine", Text(std::env::consts::ARCH)),
    ("version_compile_os", Text(std::env::consts::OS)),
];
