//! Sources that senders push to: who may push, and what their request says.

mod claims;
mod draft;
mod event;
mod google;
mod key_cache;
pub mod metadata;
mod public_url;
mod refusal;
mod request;
pub mod senders;
mod signed;
mod token;

use std::path::Path;

use async_trait::async_trait;
use hyper::{Method, http::request::Parts};

pub use draft::Draft;
pub use google::GoogleSettings;
pub use refusal::{Cause, Refusal, Refusals, Tally};
pub use request::{Item, Opened, Push};
pub use senders::http::HttpSource;
pub use signed::SecretSettings;
pub use token::TokenSettings;

use crate::{
    channel::{Content, Context, Format, Message, Name, intake::SenderId},
    net::WebUrl,
};
use token::Token;

/// Messages in one request. Event Grid sends up to 5,000.
pub const MAX_BATCH: usize = 10_000;

/// One sender's rules.
#[async_trait]
pub trait Sender: Send + Sync + 'static {
    /// Checks any proof besides the token, and takes the messages out.
    async fn open(&self, push: &Push) -> Result<Opened, Refusal>;

    /// Wraps, labels and signs a message as the sender would, or says why that cannot be done.
    fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str>;
}

/// What a source takes from the config around it.
pub struct Surroundings<'a> {
    pub channel: &'a str,
    pub folder: &'a Path,
    pub public_url: Option<&'a WebUrl>,
}

pub struct Source {
    pub sender: Box<dyn Sender>,
    pub token: Option<Token>,
    /// Set where the sender reads the answer, and so is told of a body that cannot be decoded.
    pub caller: Option<Caller>,
    /// The channel's own `format`, if it names one.
    pub format: Option<Format>,
    /// Whether the sender's protocol has forms.
    pub has_forms: bool,
    /// Besides POST.
    pub methods: &'static [Method],
    /// Whether OPTIONS needs no token.
    open_handshake: bool,
    /// Headers that hold a credential, though their names do not say so.
    hidden: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub reply_with_context: bool,
}

impl Source {
    fn new(token: Option<Token>, sender: impl Sender) -> Self {
        Self {
            sender: Box::new(sender),
            token,
            caller: None,
            format: None,
            has_forms: false,
            methods: &[],
            open_handshake: false,
            hidden: Vec::new(),
        }
    }

    fn also_taking(self, methods: &'static [Method]) -> Self {
        Self { methods, ..self }
    }

    fn hiding(mut self, header: &str) -> Self {
        self.hidden.push(header.to_owned());
        self
    }

    /// Checks what can be checked before the body is read, and says whether that proves the sender.
    pub fn screen(&self, request: &Parts) -> Result<bool, Refusal> {
        match &self.token {
            Some(_) if self.open_handshake && request.method == Method::OPTIONS => Ok(false),
            Some(token) => token.check(request).map(|()| true),
            None => Ok(self.caller.is_some()),
        }
    }

    /// Turns a message into the request that the sender would make of it.
    pub fn imitate(&self, draft: &mut Draft) -> Result<(), &'static str> {
        self.token.iter().for_each(|token| token.imitate(draft));
        self.sender.imitate(draft)
    }

    pub fn message(&self, channel: &Name, head: &Parts, item: Item) -> (Context, Option<SenderId>) {
        let Item { body, content_type, format, id, mut facts } = item;
        let format = self.format.or(format).unwrap_or_default();
        let body = body.unwrap_or_else(|| if format == Format::Json { "null" } else { "" }.into());
        facts.sender_id = id.as_ref().map(|it| it.id.clone());
        let content = Content::new(format, body, content_type.as_deref());
        let metadata = metadata::of(head, &facts, &self.hidden);
        (Context::new(Message::on(channel.clone(), content, metadata)), id)
    }
}
