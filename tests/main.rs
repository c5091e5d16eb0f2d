//! The integration tests, in one binary. `cargo test --test integration batch::` runs one module.

mod architecture;
mod batch;
mod bytes;
mod command_line;
mod copies;
mod counting;
mod debugging;
mod explore;
mod fixtures;
mod generated;
mod gpu;
mod growth;
mod hosts;
mod legality;
mod manual;
mod measure;
mod objectives;
mod profile;
mod released;
mod rules_check;
mod speed;
mod support;
mod synthesis;
mod user_rules;
mod verify;
