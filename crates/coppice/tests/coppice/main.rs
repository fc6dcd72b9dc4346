mod files;
mod history;
mod memory;
mod storage;
mod support;
mod version_control;
