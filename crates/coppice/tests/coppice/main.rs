mod history;
mod storage;
mod support;
mod version_control;
