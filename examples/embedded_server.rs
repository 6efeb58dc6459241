//! A channel written in Rust, behind the durable engine: `cargo run --example embedded_server`, then
//!
//! ```sh
//! curl 'localhost:8080/push/greetings?wait=5s&token=example' -d '{"name": "world"}'
//! ```
//!
//! A greeting with no name becomes a dead letter, which `localhost:8080/docs` shows.

use culvert::{Channel, Destination, HttpSource, Server};
use serde::Deserialize;

#[derive(Deserialize)]
struct Greeting {
    name: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    tracing_subscriber::fmt().init();
    let greetings = Channel::builder("greetings")
        .key(|cx| Ok(cx.content::<Greeting>()?.name))
        .transform("phrase", |cx| Ok(format!("Hello, {}!", cx.content::<Greeting>()?.name)))
        .destination(Destination::new("terminal", async |cx| {
            println!("{:?}", cx.content::<String>()?);
            Ok(())
        }))
        .build()?;
    let server = Server::builder().channel(greetings, HttpSource::token("example")).build().await?;
    Ok(server.run().await?)
}
