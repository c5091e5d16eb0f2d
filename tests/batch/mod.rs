//! Runs on many files: faults, resuming, shards, reports and Ray.

mod child_processes;
mod corpus;
mod faults;
mod outputs;
mod ray;
mod reports;
mod resume;
