mod files;
mod history;
mod storage;
mod support;
mod version_control;
