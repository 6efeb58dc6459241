//! This node's right to send.
//!
//! Invariant: [`LEASE`] is shorter than [`TAKEOVER_AFTER`] and is counted from before the renewal
//! was sent, so a node stops starting sends before another may take its work.

use std::time::Duration;

use parking_lot::RwLock;
use tokio::time::Instant;

use crate::store::nodes::Node;

const LEASE: Duration = Duration::from_secs(7);
pub const TAKEOVER_AFTER: Duration = Duration::from_secs(10);

/// The incarnation under which work was taken in hand. Work of an earlier one belongs to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(i64);

impl From<Node> for Term {
    fn from(node: Node) -> Self {
        Self(node.incarnation)
    }
}

pub struct Lease(RwLock<State>);

struct State {
    node: Node,
    /// `None` where a file lock stands in for heartbeats.
    renewed: Option<Instant>,
    given_up: bool,
    trouble: Option<String>,
    live_nodes: u32,
    /// Whether this node does the work that only one need do.
    is_first: bool,
}

impl Lease {
    pub fn new(node: Node, renewed: Option<Instant>) -> Self {
        let is_first = renewed.is_none();
        Self(RwLock::new(State {
            node,
            renewed,
            given_up: false,
            trouble: None,
            live_nodes: 1,
            is_first,
        }))
    }

    pub fn node(&self) -> Node {
        self.0.read().node
    }

    pub fn term(&self) -> Term {
        self.node().into()
    }

    pub fn holds(&self, term: Term) -> bool {
        let state = self.0.read();
        let fresh = state.renewed.is_none_or(|renewed| renewed.elapsed() < LEASE);
        fresh && !state.given_up && term == state.node.into()
    }

    pub fn ends(&self) -> Option<Instant> {
        self.0.read().renewed.map(|renewed| renewed + LEASE)
    }

    /// Notes that `node`, this one or the one that it has become, was alive at `asked`.
    pub fn renew(&self, node: Node, asked: Instant, joined: bool) {
        let mut state = self.0.write();
        if joined || state.node == node {
            (state.node, state.trouble) = (node, None);
            state.renewed = state.renewed.map(|_| asked);
        }
    }

    pub fn give_up(&self) -> Node {
        self.0.write().given_up = true;
        self.node()
    }

    pub fn set_trouble(&self, trouble: String) {
        self.0.write().trouble = Some(trouble);
    }

    pub fn trouble(&self) -> Option<String> {
        self.0.read().trouble.clone()
    }

    /// Takes the nodes that are alive, by slot.
    pub fn set_peers(&self, live: &[Node]) {
        let mut state = self.0.write();
        state.live_nodes = live.len().max(1) as u32;
        state.is_first = live.first() == Some(&state.node);
    }

    pub fn live_nodes(&self) -> u32 {
        self.0.read().live_nodes
    }

    pub fn is_first(&self) -> bool {
        self.0.read().is_first
    }
}
