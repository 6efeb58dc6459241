//! The brokers' settings, or for one that was left out of the build, an error that says so.

use std::path::Path;

use crate::queues::SharedQueue;

pub trait Broker {
    fn open(self, folder: &Path, to_receive: bool) -> Result<SharedQueue, String>;
}

/// `receives with` names the settings that only a source needs, and `files` those that are paths.
macro_rules! broker {
    ($feature:literal, $queue:ident, $settings:ident, receives with [$($needed:ident),*], files [$($file:ident),*]) => {
        #[cfg(feature = $feature)]
        pub type $queue = crate::queues::$settings;

        #[cfg(feature = $feature)]
        impl Broker for $queue {
            fn open(mut self, folder: &Path, to_receive: bool) -> Result<SharedQueue, String> {
                let needed: &[(&str, &str)] = &[$((stringify!($needed), &self.$needed)),*];
                crate::queues::required(if to_receive { needed } else { &[] }).map_err(|it| it.to_string())?;
                self.tls = self.tls.within(folder);
                $(self.$file = self.$file.map(|it| folder.join(it));)*
                Ok(std::sync::Arc::new(crate::queues::$queue::new(self).map_err(|it| it.to_string())?))
            }
        }

        #[cfg(not(feature = $feature))]
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        pub struct $queue(#[schemars(with = "serde_json::Value")] serde::de::IgnoredAny);

        #[cfg(not(feature = $feature))]
        impl Broker for $queue {
            fn open(self, _: &Path, _: bool) -> Result<SharedQueue, String> {
                Err(format!("this build has no `{0}`; build it with `--features {0}`", $feature))
            }
        }
    };
}

broker!("ironmq", IronMq, IronMqSettings, receives with [], files []);
broker!("sqs", Sqs, SqsSettings, receives with [], files []);
broker!("rabbitmq", RabbitMq, RabbitMqSettings, receives with [queue], files []);
broker!("nats", Nats, NatsSettings, receives with [stream, consumer], files [credentials]);
broker!("redis", Redis, RedisSettings, receives with [group], files []);
