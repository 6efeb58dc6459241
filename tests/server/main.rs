//! The real binary over sockets. Tests that need an installed service are ignored by default.

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod alerts;
mod authoring;
mod browser;
mod causes;
mod cli;
mod content;
mod dead_letters;
mod destinations;
mod embedded;
mod flow;
mod format;
mod fuzz;
mod hand_on;
mod jobs;
mod jq;
mod metrics;
mod nodes;
mod order;
mod outages;
mod outbound;
mod overload;
mod processors;
mod push;
mod queues;
mod readme;
mod recovery;
mod redaction;
mod reload;
mod repair;
mod retention;
mod samples;
mod sdk;
mod secrets;
mod senders;
mod spec;
mod startup;
mod store_contract;
mod tls;
mod trash;
