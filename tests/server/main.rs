//! The real binary over sockets. Tests that need an installed service are ignored by default.

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod browser;
mod causes;
mod cli;
mod content;
mod dead_letters;
mod destinations;
mod embedded;
mod flow;
mod jobs;
mod nodes;
mod order;
mod outages;
mod outbound;
mod overload;
mod push;
mod readme;
mod recovery;
mod redaction;
mod repair;
mod retention;
mod samples;
mod sdk;
mod senders;
mod startup;
mod store_contract;
mod tls;
mod trash;
