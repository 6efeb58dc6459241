//! One file for each kind of sender.

pub mod cloud_tasks;
pub mod cloudevents;
pub mod event_grid;
pub mod github;
pub mod gitlab;
pub mod hmac;
pub mod http;
pub mod ironmq;
pub mod jwt;
pub mod pubsub;
pub mod qstash;
pub mod shopify;
pub mod slack;
pub mod sns;
pub mod standard_webhooks;
pub mod stripe;
pub mod twilio;
