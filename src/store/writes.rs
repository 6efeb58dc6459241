//! Turns new messages and changed ledgers into the few statements of one commit.

use super::{
    commit::Arrival,
    counts::Tally,
    entries,
    failure_counts::FailureTally,
    ledger::Ledger,
    queues::Queues,
    row::{self, PART, State},
    sql::{Cell, Kind, Rows, Sql, label, sql},
};
use crate::channel::{Content, Context, MessageId, Name, PROCESSORS, Status};

const CONTEXT: &[(&str, Kind)] = &[
    ("message_id", Kind::Int),
    ("destination", Kind::Text),
    ("hidden", Kind::LongText),
    ("properties", Kind::LongText),
    ("metadata", Kind::LongText),
    ("format", Kind::Text),
    ("content_type", Kind::Text),
    ("body", Kind::Bytes),
];

pub struct Writes<'a> {
    pub tally: Tally<'a>,
    /// Those whose first message may have changed.
    pub queues: Queues<'a>,
    failures: FailureTally<'a>,
    messages: Rows<'a>,
    outcomes: Rows<'a>,
    deliveries: Rows<'a>,
    contexts: Rows<'a>,
    /// Apart, since a plain insert costs Postgres much less than one that may conflict.
    new_deliveries: Rows<'a>,
    unfailed_deliveries: Rows<'a>,
    new_contexts: Rows<'a>,
    edits: Rows<'a>,
    turns: Rows<'a>,
    ended_deliveries: Rows<'a>,
    ended_contexts: Rows<'a>,
    ended_turns: Rows<'a>,
    erased: Vec<MessageId>,
}

impl<'a> Writes<'a> {
    pub fn new() -> Self {
        use Kind::{Bool, Bytes, Int, LongText, Text};
        Self {
            tally: Tally::default(),
            failures: FailureTally::default(),
            queues: Queues::default(),
            messages: Rows::new(&[
                ("id", Int),
                ("channel", Text),
                ("received_at", Int),
                ("nonce", Int),
                ("route", Text),
                ("ordered", Bool),
                ("key", Text),
                ("sender_id", Text),
                ("sender_scope", Int),
                ("sender_hash", Int),
                ("body_hash", Int),
                ("metadata", LongText),
                ("lz4_size", Int),
                ("format", Text),
                ("content_type", Text),
                ("body", Bytes),
            ]),
            outcomes: Rows::new(&[
                ("message_id", Int),
                ("id", Int),
                ("status", Text),
                ("late", Bool),
                ("entries", LongText),
            ]),
            deliveries: Rows::new(row::COLUMNS),
            contexts: Rows::new(CONTEXT),
            new_deliveries: Rows::new(row::COLUMNS),
            unfailed_deliveries: Rows::new(&row::COLUMNS[..row::UNFAILED_COLUMNS]),
            new_contexts: Rows::new(CONTEXT),
            edits: Rows::new(&[
                ("message_id", Int),
                ("format", Text),
                ("content_type", Text),
                ("body", Bytes),
            ]),
            turns: Rows::new(&[
                ("channel", Text),
                ("destination", Text),
                ("order_key", Text),
                ("message_id", Int),
            ]),
            ended_deliveries: Rows::new(PART),
            ended_contexts: Rows::new(PART),
            ended_turns: Rows::new(PART),
            erased: Vec::new(),
        }
    }

    pub fn add_message(&mut self, arrival: &'a Arrival) {
        let (message, sender) = (&arrival.message, arrival.sender.as_ref());
        let (body, compressed) = (&message.content.bytes()[..], arrival.compressed.as_deref());
        let head = [
            message.id.into(),
            message.channel().into(),
            message.received_at.into(),
            message.nonce.into(),
            (&arrival.route).into(),
            (!arrival.turns.is_empty()).into(),
            arrival.key.as_deref().into(),
            sender.map(|it| it.id.as_str()).into(),
            sender.map(|it| it.scope).into(),
            sender.map(|it| it.hash).into(),
            arrival.body_hash.into(),
            message.metadata.as_json().into(),
            compressed.map(|_| body.len() as i64).into(),
        ];
        self.messages
            .push(head.into_iter().chain(content(&message.content, compressed.or(Some(body)))));
        for turn in &arrival.turns {
            let (channel, key) = (message.channel(), turn.key.as_str());
            self.queues.add(channel, &turn.destination, key);
            self.turns.push([
                channel.into(),
                (&turn.destination).into(),
                key.into(),
                message.id.into(),
            ]);
        }
    }

    /// Adds what changed in `ledger`. `commit` is an id that no other commit has. With `in_memory`,
    /// its one row stands for work that the node's low-water mark covers, and is not written.
    pub fn add_ledger(
        &mut self,
        id: MessageId,
        ledger: &'a Ledger<'a>,
        commit: MessageId,
        in_memory: bool,
    ) {
        let (status, erased) = (ledger.status(), ledger.is_erased());
        self.count(ledger, status);
        for turn in &ledger.turns {
            self.queues.add(&ledger.channel, &turn.destination, &turn.key);
            if !ledger.keeps(turn) {
                self.ended_turns.push(part(id, &turn.destination));
            }
        }
        if erased {
            return self.erased.push(id);
        }
        let finished =
            ledger.rows.is_empty() && (ledger.was != Some(status) || !ledger.entries.is_empty());
        if finished || !ledger.entries.is_empty() {
            let late = finished && commit.is_much_later_than(id);
            let entries = entries::write(&ledger.entries);
            let status = finished.then(|| label(status));
            self.outcomes.push([
                id.into(),
                commit.into(),
                status.into(),
                late.into(),
                entries.into(),
            ]);
        }
        if !in_memory {
            self.add_rows(id, ledger);
        }
        if let Some(edit) = ledger.edit {
            self.edits.push([id.into()].into_iter().chain(content(edit, Some(edit.bytes()))));
        }
    }

    fn count(&mut self, ledger: &'a Ledger<'a>, status: Status) {
        let channel = &*ledger.channel;
        if ledger.was != Some(status) {
            let counts = self.tally.at(channel, PROCESSORS);
            *counts.of(status) += 1;
            ledger.was.into_iter().for_each(|was| *counts.of(was) -= 1);
        }
        self.failures.add(ledger);
        let before = ledger.stored.iter().map(|row| (&*row.destination, row.state.status(), -1));
        let after = ledger.rows.iter().map(|row| (&*row.destination, row.state.status(), 1));
        let ended = ledger.entries.iter().filter_map(|it| Some((&*it.to, it.status?, 1)));
        for (destination, status, change) in before.chain(after).chain(ended) {
            if destination != PROCESSORS {
                *self.tally.at(channel, destination).of_delivery(status) += change;
            }
        }
    }

    fn add_rows(&mut self, id: MessageId, ledger: &'a Ledger<'a>) {
        let has_context =
            |name: &str| ledger.row(name).is_some_and(|row| row.state != State::Purged);
        let is_new = |name: &Name| ledger.stored.iter().all(|row| row.destination != *name);
        for row in ledger.rows.iter().filter(|row| !ledger.stored.contains(row)) {
            let cells = row.cells(id, &ledger.channel);
            let unfailed =
                row.failure.is_none() && row.cleared_at.is_none() && row.progress.recoveries == 0;
            match is_new(&row.destination) {
                true if unfailed => {
                    self.unfailed_deliveries.push(cells.into_iter().take(row::UNFAILED_COLUMNS))
                }
                true => self.new_deliveries.push(cells),
                false => self.deliveries.push(cells),
            }
        }
        for name in ledger.stored.iter().map(|row| &row.destination) {
            if ledger.row(name).is_none() {
                self.ended_deliveries.push(part(id, name));
            }
            if !has_context(name) {
                self.ended_contexts.push(part(id, name));
            }
        }
        for (name, context) in ledger.contexts.iter().filter(|(name, _)| has_context(name)) {
            let Context { message, properties, changed, hidden, .. } = context;
            let hidden =
                (!hidden.is_nothing()).then(|| serde_json::to_string(hidden).ok()).flatten();
            let fields =
                [hidden.into(), properties.as_json().into(), message.metadata.as_json().into()];
            let body = changed.then_some(&message.content.bytes()[..]);
            let rows = if is_new(name) { &mut self.new_contexts } else { &mut self.contexts };
            rows.push(
                part(id, name).into_iter().chain(fields).chain(content(&message.content, body)),
            );
        }
    }

    pub fn statements(self, slot: i64) -> Vec<Sql<'a>> {
        type Write<'a> = fn(Rows<'a>) -> Sql<'a>;
        let writes: [(Rows, Write); _] = [
            (self.messages, |rows| rows.insert_into("messages")),
            (self.outcomes, |rows| rows.insert_into("outcomes")),
            (self.turns, |rows| rows.insert_into("turns")),
            (self.new_deliveries, |rows| rows.insert_into("deliveries")),
            (self.unfailed_deliveries, |rows| rows.insert_into("deliveries")),
            (self.new_contexts, |rows| rows.insert_into("contexts")),
            (self.deliveries, |rows| rows.replace_into("deliveries", 2)),
            (self.contexts, |rows| rows.replace_into("contexts", 2)),
            (self.edits, |rows| rows.replace_into("edits", 1)),
            (self.ended_deliveries, |rows| rows.delete_from("deliveries")),
            (self.ended_contexts, |rows| rows.delete_from("contexts")),
            (self.ended_turns, |rows| rows.delete_from("turns")),
        ];
        let needed = writes.into_iter().filter(|(rows, _)| !rows.is_empty());
        let mut statements: Vec<_> = needed.map(|(rows, write)| write(rows)).collect();
        statements.extend(self.tally.statement(slot));
        statements.extend(self.failures.statements(slot));
        if !self.erased.is_empty() {
            statements.extend(delete_messages(&self.erased));
            statements
                .extend(["deliveries", "contexts"].map(|table| delete_of(table, &self.erased)));
        }
        statements
    }
}

/// Deletes messages that have no rows in `deliveries`.
pub fn delete_messages<'a>(ids: &[MessageId]) -> Vec<Sql<'a>> {
    let messages = sql!("DELETE FROM culvert.messages WHERE id IN ?", ids);
    vec![messages, delete_of("outcomes", ids), delete_of("edits", ids)]
}

pub fn delete_of<'a>(table: &str, ids: &[MessageId]) -> Sql<'a> {
    sql!(format!("DELETE FROM culvert.{table} WHERE message_id IN ?"), ids)
}

fn part(id: MessageId, destination: &Name) -> [Cell<'_>; 2] {
    [id.into(), destination.into()]
}

fn content<'a>(content: &'a Content, body: Option<&'a [u8]>) -> [Cell<'a>; 3] {
    [label(content.format()).into(), content.content_type().into(), body.into()]
}
