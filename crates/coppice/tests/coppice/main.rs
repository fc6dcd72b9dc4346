mod files;
mod history;
mod memory;
mod remotes;
mod storage;
mod support;
mod version_control;
