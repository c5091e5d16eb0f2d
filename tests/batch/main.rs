//! Runs on many files: faults, resuming, shards, reports and Ray.

#[path = "../common/mod.rs"]
mod common;
mod corpus;
mod faults;
mod helpers;
mod outputs;
mod ray;
mod reports;
mod resume;
