//! Brokers of a test's own: Debian's RabbitMQ, NATS and Redis, moto for SQS, and a mock of IronMQ.

use std::{process::Stdio, sync::Arc};

use culvert::*;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Cable, Client, Fault, IronMock, eventually, free_port, sdk_command};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    IronMq,
    Sqs,
    RabbitMq,
    Nats,
    Redis,
}

pub struct Broker {
    pub kind: Kind,
    pub folder: TempDir,
    pub port: u16,
    pub iron: Option<IronMock>,
    /// In front of those that keep their messages in memory.
    cable: Option<Cable>,
    server: Option<Group>,
    /// Erlang's name server, with its port.
    names: Option<(Group, u16)>,
    /// Served beside the plain port, from `server.pem` and `server.key` in the folder.
    pub tls_port: Option<u16>,
}

/// A process and its children, killed on drop.
struct Group(Child);

impl Group {
    fn spawn(command: &mut Command) -> Self {
        let child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Self(
            child
                .unwrap_or_else(|error| panic!("cannot run {command:?}; is it installed? {error}")),
        )
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0
            .id()
            .and_then(|it| Pid::from_raw(it as i32))
            .map(|it| kill_process_group(it, Signal::KILL));
    }
}

impl Broker {
    /// What the SQS client needs in its environment, so that it looks nowhere else.
    pub const AWS: [(&str, &str); 3] = [
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "aws-secret-marker"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];

    pub async fn start(kind: Kind) -> Self {
        Self::start_with(kind, None).await
    }

    /// With a certificate and its key, it speaks TLS too; NATS then speaks nothing else.
    pub async fn start_with(kind: Kind, tls: Option<[String; 2]>) -> Self {
        let (folder, tls_port) = (tempfile::tempdir().unwrap(), tls.as_ref().map(|_| free_port()));
        for (name, pem) in ["server.pem", "server.key"].into_iter().zip(tls.into_iter().flatten()) {
            std::fs::write(folder.path().join(name), pem).unwrap();
        }
        let mut broker = Self {
            kind,
            folder,
            port: free_port(),
            iron: None,
            cable: None,
            server: None,
            names: None,
            tls_port,
        };
        match kind {
            // The shortest reservation, of 30 seconds, then takes two.
            Kind::IronMq => broker.port = broker.iron.insert(IronMock::start(15).await).port(),
            Kind::RabbitMq => {
                let port = free_port();
                broker.names = Some((
                    Group::spawn(Command::new("epmd").args([
                        "-address",
                        "127.0.0.1",
                        "-port",
                        &port.to_string(),
                    ])),
                    port,
                ));
            }
            Kind::Nats => broker.port = tls_port.unwrap_or(broker.port),
            _ => {}
        }
        broker.up().await;
        if matches!(kind, Kind::IronMq | Kind::Sqs) {
            broker.port = broker.cable.insert(Cable::to(broker.port).await).port;
        }
        broker
    }

    fn command(&self) -> Option<Command> {
        let (port, folder) = (self.port.to_string(), self.folder.path());
        let (mut command, arguments) = match self.kind {
            Kind::IronMq => return None,
            Kind::Sqs => {
                (sdk_command(".venv/bin/python"), format!("-m moto.server -H 127.0.0.1 -p {port}"))
            }
            Kind::Nats => {
                let tls =
                    self.tls_port.map_or("", |_| "--tls --tlscert server.pem --tlskey server.key");
                (
                    Command::new("/usr/sbin/nats-server"),
                    format!("-js -sd . -a 127.0.0.1 -p {port} --user us --pass p@ss-marker {tls}"),
                )
            }
            Kind::Redis => {
                let tls = self.tls_port.map(|it| format!("--tls-port {it} --tls-cert-file server.pem --tls-key-file server.key --tls-auth-clients no"));
                let plain = format!(
                    "--bind 127.0.0.1 --port {port} --appendonly yes --requirepass p@ss-marker"
                );
                (Command::new("redis-server"), format!("{plain} {}", tls.unwrap_or_default()))
            }
            Kind::RabbitMq => {
                let at = folder.display();
                let tls = self.tls_port.map(|it| format!("listeners.ssl.1 = 127.0.0.1:{it}\nssl_options.certfile = {at}/server.pem\nssl_options.keyfile = {at}/server.key"));
                let config = format!(
                    "listeners.tcp.1 = 127.0.0.1:{port}\ndefault_user = us\ndefault_pass = p@ss-marker\n{}\n",
                    tls.unwrap_or_default()
                );
                std::fs::write(folder.join("rabbitmq.conf"), config).unwrap();
                let mut command = Command::new("/usr/lib/rabbitmq/bin/rabbitmq-server");
                for (name, path) in [
                    ("CONFIG_FILE", "rabbitmq.conf"),
                    ("MNESIA_BASE", "data"),
                    ("LOG_BASE", "log"),
                    ("ENABLED_PLUGINS_FILE", "plugins"),
                ] {
                    command.env(format!("RABBITMQ_{name}"), folder.join(path));
                }
                command
                    .env("HOME", folder)
                    .env("ERL_EPMD_PORT", self.names.as_ref()?.1.to_string());
                command
                    .env("RABBITMQ_NODENAME", "test@localhost")
                    .env("RABBITMQ_DIST_PORT", free_port().to_string());
                command.env(
                    "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                    "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
                );
                (command, String::new())
            }
        };
        command.args(arguments.split_whitespace()).current_dir(folder);
        Some(command)
    }

    pub async fn up(&mut self) {
        if let Some(cable) = &self.cable {
            return cable.set(Fault::None);
        }
        self.server = self.command().as_mut().map(Group::spawn);
        eventually("the broker", async || {
            std::net::TcpStream::connect(("127.0.0.1", self.port)).ok()
        })
        .await;
    }

    /// Ends it, or where that would lose its messages, cuts it off.
    pub async fn down(&mut self) {
        match &self.cable {
            Some(cable) => cable.set(Fault::Cut),
            None => {
                // Killed, RabbitMQ can forget a durable queue that was declared a moment before.
                if let Some(Group(script)) =
                    self.server.as_mut().filter(|_| self.kind == Kind::RabbitMq)
                {
                    rustix::process::kill_process(
                        Pid::from_raw(script.id().unwrap() as i32).unwrap(),
                        Signal::TERM,
                    )
                    .unwrap();
                    script.wait().await.unwrap();
                }
                drop(self.server.take());
                eventually("its end", async || {
                    std::net::TcpStream::connect(("127.0.0.1", self.port)).err()
                })
                .await;
            }
        }
    }

    pub fn url(&self) -> String {
        let start = match self.kind {
            Kind::IronMq | Kind::Sqs => "http://",
            Kind::RabbitMq => "amqp://us:p%40ss-marker@",
            Kind::Nats => "nats://us:p%40ss-marker@",
            Kind::Redis => "redis://:p%40ss-marker@",
        };
        format!("{start}127.0.0.1:{}", self.port)
    }

    pub async fn create(&self, name: &str) {
        match self.kind {
            Kind::IronMq => drop(self.iron.as_ref().unwrap().post(name, [])),
            Kind::Sqs => {
                let attributes =
                    if name.ends_with(".fifo") { json!({"FifoQueue": "true"}) } else { json!({}) };
                self.sqs("CreateQueue", json!({"QueueName": name, "Attributes": attributes})).await;
            }
            Kind::RabbitMq => {
                let durable =
                    lapin::options::QueueDeclareOptions { durable: true, ..Default::default() };
                self.amqp()
                    .await
                    .queue_declare(name.into(), durable, Default::default())
                    .await
                    .unwrap();
            }
            Kind::Nats => drop(self.jetstream().await.create_stream(name).await.unwrap()),
            Kind::Redis => {}
        }
    }

    async fn sqs(&self, action: &str, request: serde_json::Value) -> serde_json::Value {
        let credential = "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/sqs/aws4_request";
        let headers = [
            ("x-amz-target", &*format!("AmazonSQS.{action}")),
            ("content-type", "application/x-amz-json-1.0"),
            ("authorization", credential),
        ];
        Client::new(&self.url()).send("POST", "/", &headers, request.to_string()).await.expect(200)
    }

    async fn amqp(&self) -> lapin::Channel {
        lapin::Connection::connect(&self.url(), Default::default())
            .await
            .unwrap()
            .create_channel()
            .await
            .unwrap()
    }

    async fn jetstream(&self) -> async_nats::jetstream::Context {
        let mut options =
            async_nats::ConnectOptions::with_user_and_password("us".into(), "p@ss-marker".into());
        if self.tls_port.is_some() {
            options = options.add_root_certificates(self.folder.path().join("ca.pem"));
        }
        async_nats::jetstream::new(
            options.connect(format!("127.0.0.1:{}", self.port)).await.unwrap(),
        )
    }

    /// The messages that are not yet acknowledged. RabbitMQ counts only those that no consumer holds.
    pub async fn unacknowledged(&self, name: &str) -> usize {
        match self.kind {
            Kind::IronMq => self.iron.as_ref().unwrap().len(name),
            Kind::Sqs => {
                let answer = self.sqs("GetQueueAttributes", json!({"QueueUrl": self.settings(name)["queue_url"], "AttributeNames": ["All"]})).await;
                let count =
                    |name| answer["Attributes"][name].as_str().unwrap().parse::<usize>().unwrap();
                count("ApproximateNumberOfMessages")
                    + count("ApproximateNumberOfMessagesNotVisible")
            }
            Kind::RabbitMq => {
                let passive =
                    lapin::options::QueueDeclareOptions { passive: true, ..Default::default() };
                self.amqp()
                    .await
                    .queue_declare(name.into(), passive, Default::default())
                    .await
                    .unwrap()
                    .message_count() as usize
            }
            Kind::Nats => {
                let info = self
                    .jetstream()
                    .await
                    .get_stream(name)
                    .await
                    .unwrap()
                    .consumer_info("culvert")
                    .await
                    .unwrap();
                info.num_pending as usize + info.num_ack_pending
            }
            Kind::Redis => {
                let mut connection = redis::Client::open(self.url())
                    .unwrap()
                    .get_multiplexed_async_connection()
                    .await
                    .unwrap();
                let groups: Vec<std::collections::HashMap<String, redis::Value>> =
                    redis::cmd("XINFO")
                        .arg("GROUPS")
                        .arg(name)
                        .query_async(&mut connection)
                        .await
                        .unwrap();
                ["pending", "lag"]
                    .iter()
                    .map(|it| redis::from_redis_value_ref::<usize>(&groups[0][*it]).unwrap())
                    .sum()
            }
        }
    }

    /// For a source or a destination, with a lease of two seconds.
    pub fn settings(&self, name: &str) -> serde_json::Value {
        let url = self.url();
        match self.kind {
            Kind::IronMq => {
                json!({"url": url, "project": "project", "queue": name, "token": IronMock::TOKEN, "lease": "30s"})
            }
            Kind::Sqs => json!({"queue_url": format!("{url}/123456789012/{name}"), "lease": "2s"}),
            Kind::RabbitMq => json!({"url": url, "queue": name}),
            Kind::Nats => json!({"url": url, "stream": name, "consumer": "culvert", "lease": "2s"}),
            Kind::Redis => json!({"url": url, "stream": name, "group": "culvert", "lease": "2s"}),
        }
    }

    pub fn yaml(&self, name: &str) -> String {
        format!("{}: {}", format!("{:?}", self.kind).to_lowercase(), self.settings(name))
    }

    pub fn queue(&self, name: &str) -> Arc<dyn Queue> {
        fn read<T: serde::de::DeserializeOwned>(settings: serde_json::Value) -> T {
            serde_json::from_value(settings).unwrap()
        }
        let settings = self.settings(name);
        match self.kind {
            Kind::IronMq => Arc::new(IronMq::new(read(settings)).unwrap()),
            Kind::Sqs => {
                let keys = Some(AwsKeys {
                    access_key_id: Self::AWS[0].1.into(),
                    secret_access_key: Self::AWS[1].1.into(),
                });
                Arc::new(Sqs::new(SqsSettings { keys, ..read(settings) }).unwrap())
            }
            Kind::RabbitMq => Arc::new(RabbitMq::new(read(settings)).unwrap()),
            Kind::Nats => Arc::new(Nats::new(read(settings)).unwrap()),
            Kind::Redis => Arc::new(Redis::new(read(settings)).unwrap()),
        }
    }
}

/// Pushes `{"n": …}` for each number.
pub async fn fill(queue: &dyn Queue, numbers: std::ops::Range<usize>) {
    use futures_util::StreamExt;
    let push = async |n| queue.push(QueueMessage::json(&json!({"n": n})).unwrap()).await.unwrap();
    futures_util::stream::iter(numbers).for_each_concurrent(16, push).await;
}
