//! Builds the tree from the parser's events.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::{Environment, Error, Node, Place, Value};

const MAX_DEPTH: usize = 64;
/// Aliases of aliases grow without bound.
const MAX_NODES: usize = 1_000_000;

/// The tree, with the problems that did not stop the parsing.
pub fn parse(text: &str, environment: &mut Environment) -> Result<(Node, Vec<Error>), Error> {
    let mut tree = Tree::default();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let hint = hint(text, error.marker().line());
            place(error.marker()).error(format!("invalid YAML: {} ({hint})", error.info()))
        })?;
        tree.take(event, place(&span.start), environment)?;
    }
    Ok((
        tree.root.unwrap_or(Node { place: Place { line: 1, column: 1 }, value: Value::Null }),
        tree.problems,
    ))
}

/// The likeliest cause, which may stand on the line before the one that the parser names.
fn hint(text: &str, line: usize) -> &'static str {
    let near = || text.lines().skip(line.saturating_sub(2)).take(3);
    if near().any(|it| it.contains('\u{a0}')) {
        "a no-break space stands here or next to here, as in text copied from a web page"
    } else if near().any(|it| it.trim_start_matches(' ').starts_with('\t')) {
        "indent with spaces, not tabs"
    } else if near().any(|it| it.starts_with("```")) {
        "leave out the ``` lines"
    } else {
        "text with `{`, `}`, `: ` or ` #` in it, as in jq and ${VARIABLES}, needs quotes"
    }
}

fn place(marker: &Marker) -> Place {
    Place { line: marker.line(), column: marker.col() + 1 }
}

#[derive(Default)]
struct Tree {
    root: Option<Node>,
    open: Vec<Open>,
    /// With how many nodes each holds.
    anchors: HashMap<usize, (Node, usize)>,
    nodes: usize,
    problems: Vec<Error>,
}

struct Open {
    place: Place,
    anchor: usize,
    nodes_before: usize,
    children: Vec<Node>,
}

impl Tree {
    fn take(
        &mut self,
        event: Event,
        place: Place,
        environment: &mut Environment,
    ) -> Result<(), Error> {
        let nodes_before = self.nodes;
        self.nodes += 1;
        let (node, anchor, nodes_before) = match event {
            Event::Scalar { tag: Some(tag), .. } if tag.is_custom() => {
                return Err(
                    place.error("YAML tags are not supported; quote text that starts with `!`")
                );
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. });
                let null = plain && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                let siblings =
                    self.open.last().map(|parent| &parent.children[..]).unwrap_or_default();
                let key = siblings.last().and_then(Node::text).unwrap_or_default();
                let filled = environment.fill(key, &value).unwrap_or_else(|why| {
                    self.problems.push(place.error(why));
                    value.to_string()
                });
                let written = (filled != value).then(|| value.into_owned());
                let value = if null { Value::Null } else { Value::Scalar(filled, written, plain) };
                (Node { place, value }, anchor_id, nodes_before)
            }
            Event::Alias { anchor_id, .. } => {
                let (node, nodes) = self
                    .anchors
                    .get(&anchor_id)
                    .ok_or_else(|| place.error("an alias refers to itself"))?;
                self.nodes += nodes;
                if self.nodes > MAX_NODES {
                    return Err(place.error("the aliases expand to more than a million values"));
                }
                (node.clone(), 0, nodes_before)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if self.open.len() == MAX_DEPTH {
                    return Err(
                        place.error(format!("the file nests deeper than {MAX_DEPTH} levels"))
                    );
                }
                self.open.push(Open {
                    place,
                    anchor: anchor_id,
                    nodes_before,
                    children: Vec::new(),
                });
                return Ok(());
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { place, anchor, nodes_before, children }) = self.open.pop() else {
                    return Ok(());
                };
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let value = if is_list {
                    Value::List(children)
                } else {
                    Value::Map(entries(children, &mut self.problems)?)
                };
                (Node { place, value }, anchor, nodes_before)
            }
            _ => return Ok(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.nodes - nodes_before));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None if matches!(node.value, Value::Null) => {}
            None if self.root.is_none() => self.root = Some(node),
            None => return Err(node.place.error("the file holds more than one YAML document")),
        }
        Ok(())
    }
}

/// Pairs keys with values, and resolves `<<`.
fn entries(children: Vec<Node>, problems: &mut Vec<Error>) -> Result<Vec<(Node, Node)>, Error> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        match (key.text(), value.value) {
            (None, _) => {
                return Err(key
                    .place
                    .error("a key must be text; quote text that starts with `{` or `[`"));
            }
            (Some("<<"), Value::List(maps)) => merged.extend(maps),
            (Some("<<"), other) => merged.push(Node { place: value.place, value: other }),
            (Some(name), _) if !seen.insert(name.to_owned()) => {
                problems.push(key.place.error(format!("the key `{name}` stands twice")));
            }
            (_, inner) => {
                // A map or nothing starts on the line after its key, which is the better place to point at.
                let place = if matches!(inner, Value::Map(_) | Value::Null) {
                    key.place
                } else {
                    value.place
                };
                entries.push((key, Node { place, value: inner }));
            }
        }
    }
    for map in merged {
        let Value::Map(more) = map.value else { return Err(map.place.error("`<<` takes a map")) };
        entries.extend(
            more.into_iter()
                .filter(|(key, _)| seen.insert(key.text().unwrap_or_default().to_owned())),
        );
    }
    Ok(entries)
}
