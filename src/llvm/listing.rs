//! A module as LLVM prints it, in tokens.
//!
//! The C API has no getter for some properties, and tells others only by numbers that differ between
//! modules. The text has them all, so what is compared as text cannot be overlooked.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::supported::{ADVISORY_LOOP_PROPERTIES, ADVISORY_METADATA, is_among};
use crate::ir::STEERING_ATTRIBUTES;

pub type Tokens<'a> = Vec<&'a str>;

/// The words that can stand before a function's calling convention.
const LINKAGE_WORDS: &str = "define private internal available_externally linkonce linkonce_odr \
    weak weak_odr dso_local hidden protected dllimport dllexport";

pub struct Body<'a> {
    pub header: Tokens<'a>,
    /// Those of unreachable blocks too.
    pub instructions: Vec<Tokens<'a>>,
    /// Each label, with the number of instructions before it.
    pub labels: Vec<(&'a str, usize)>,
}

#[derive(Default)]
pub struct Listing<'a> {
    /// One for each definition, in order.
    pub bodies: Vec<Body<'a>>,
    pub named_types: BTreeMap<String, String>,
    /// Some global's address lies in a range that its metadata gives.
    pub has_absolute_symbols: bool,
    /// What each `!N` and each `#N` stands for.
    numbered: FxHashMap<&'a str, Tokens<'a>>,
    /// Declarations, variables, aliases, comdats, named metadata, assembly and the target.
    others: Vec<Tokens<'a>>,
}

/// Tokens without advisory metadata, and with what their numbers stand for.
pub struct Canonical<'a> {
    pub text: String,
    pub distinct_nodes: Tokens<'a>,
}

/// LLVM escapes a quote within a string, so a string always ends at the next one.
pub fn tokens(line: &str) -> Tokens<'_> {
    let (mut found, mut rest) = (Vec::new(), line.trim_start());
    while let Some(first) = rest.chars().next().filter(|&first| first != ';') {
        let mut is_quoted = false;
        let ends = |letter: char| {
            is_quoted ^= letter == '"';
            !is_quoted && (letter == ' ' || "()[]{}<>,=:".contains(letter))
        };
        let length = rest.find(ends).unwrap_or(rest.len()).max(first.len_utf8());
        found.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    found
}

fn is_node(token: &str) -> bool {
    token.strip_prefix('!').is_some_and(|number| number.parse::<u64>().is_ok())
}

/// The kind and the node of the metadata attachment that `tokens` start with.
fn attachment<'a>(tokens: &[&'a str]) -> Option<(&'a str, &'a str)> {
    let &[kind, node, ..] = tokens else { return None };
    Some((kind.strip_prefix('!')?, node)).filter(|_| is_node(node))
}

/// The metadata that is attached to an instruction or a global, and does more than advise.
pub fn attachments<'a>(tokens: &[&'a str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    tokens.windows(2).filter_map(attachment).filter(|found| !is_among(found.0, ADVISORY_METADATA))
}

impl<'a> Body<'a> {
    fn name_place(&self) -> usize {
        self.header.iter().position(|token| token.starts_with('@')).unwrap_or(0)
    }

    /// All of the header but the name.
    pub fn nameless_header(&self) -> Tokens<'a> {
        [&self.header[..self.name_place()], &self.header[self.name_place() + 1..]].concat()
    }

    /// What follows the parameters: attributes, section, collector, personality, metadata and so on.
    pub fn trailer(&self) -> &[&'a str] {
        let (rest, mut depth) = (&self.header[self.name_place()..], 0);
        let closes = |token: &&str| {
            depth += i32::from(*token == "(") - i32::from(*token == ")");
            *token == ")" && depth == 0
        };
        &rest[rest.iter().position(closes).map_or(0, |place| place + 1)..]
    }
}

impl<'a> Listing<'a> {
    pub fn new(text: &'a str) -> Self {
        let has_absolute_symbols = text.contains("!absolute_symbol");
        let (mut listing, mut is_inside) =
            (Self { has_absolute_symbols, ..Self::default() }, false);
        for line in text.lines() {
            let tokens = tokens(line);
            let Some(&first) = tokens.first() else { continue };
            match (listing.bodies.last_mut().filter(|_| is_inside), &tokens[..]) {
                (Some(_), ["}"]) => is_inside = false,
                (Some(_), _) if first.starts_with("#dbg_") => {}
                (Some(body), _) if !line.starts_with(' ') => {
                    body.labels.push((first, body.instructions.len()));
                }
                (Some(body), _) => match body.instructions.last_mut() {
                    Some(last) if line.starts_with("   ") || first == "]" => last.extend(tokens),
                    _ => body.instructions.push(tokens),
                },
                (None, ["define", ..]) => {
                    is_inside = true;
                    let (instructions, labels) = Default::default();
                    listing.bodies.push(Body { header: tokens, instructions, labels });
                }
                (None, ["source_filename", ..]) => {}
                (None, [name, "=", "type", body @ ..]) => {
                    listing.named_types.insert((*name).into(), body.join(" "));
                }
                (None, ["attributes", number, "=", group @ ..]) => {
                    listing.numbered.insert(number, without_steering(group));
                }
                (None, [number, "=", node @ ..]) if is_node(number) => {
                    listing.numbered.insert(number, node.into());
                }
                (None, _) => listing.others.push(tokens),
            }
        }
        listing
    }

    /// The same text for the same meaning, however the module numbers its metadata and attributes.
    pub fn canonical(&self, tokens: &[&'a str]) -> Canonical<'a> {
        let (mut text, mut nodes) = (String::new(), Tokens::new());
        let mut places: FxHashMap<&str, usize> = FxHashMap::default();
        let (mut rest, mut done) = (tokens, 0);
        loop {
            let is_advice = |at: &[&str]| {
                attachment(at).is_some_and(|(kind, _)| is_among(kind, ADVISORY_METADATA))
            };
            rest = match rest {
                [] if done == nodes.len() => break,
                [] => {
                    done += 1;
                    text.push('\n');
                    &self.numbered[nodes[done - 1]]
                }
                [",", after @ ..] if is_advice(after) => &after[2..],
                _ if is_advice(rest) => &rest[2..],
                [token, after @ ..] => {
                    match self.numbered.get(token) {
                        None => text += token,
                        // A function without attributes has no group.
                        Some(group) if group[..] == ["{", "}"] => {
                            rest = after;
                            continue;
                        }
                        Some(group) if !is_node(token) => text += &group.join(" "),
                        Some(node) if is_debug_node(node) => {}
                        Some(_) => {
                            let place = places.entry(token).or_insert_with(|| {
                                nodes.push(token);
                                nodes.len()
                            });
                            text += &format!("!{place}");
                        }
                    }
                    text.push(' ');
                    after
                }
            };
        }
        nodes.retain(|node| self.numbered[node].first() == Some(&"distinct"));
        Canonical { text, distinct_nodes: nodes }
    }

    /// The nodes in an `!llvm.loop` that do more than advise.
    pub fn loop_properties(&self, id: &'a str) -> Tokens<'a> {
        let advises = |node: &[&str]| {
            let name = node.iter().find_map(|token| token.strip_prefix("!\"llvm.loop."));
            let is_listed =
                |name: &str| is_among(&name[..name.len() - 1], ADVISORY_LOOP_PROPERTIES);
            is_debug_node(node) || name.is_some_and(is_listed)
        };
        let matters =
            |part: &&str| *part != id && self.numbered.get(part).is_some_and(|node| !advises(node));
        self.numbered.get(id).into_iter().flatten().copied().filter(matters).collect()
    }

    /// All that the module holds beside its code, by name.
    pub fn outline(&self) -> BTreeMap<String, String> {
        let mut outline = BTreeMap::<String, String>::new();
        for line in &self.others {
            let name = match line[..] {
                ["declare", ..] => line.iter().find(|token| token.starts_with('@')).unwrap_or(&""),
                ["module", ..] => "the module's assembly",
                ["target", ..] => "the target",
                _ if is_among(line[0].trim_start_matches('!'), ADVISORY_METADATA) => continue,
                _ => line[0],
            };
            // The label in `blockaddress(@f, %7)` changes with the code before it.
            let is_label = |place: usize| place >= 4 && line[place - 4] == "blockaddress";
            let kept = (0..line.len()).filter(|&at| !is_label(at)).map(|at| line[at]).collect_vec();
            *outline.entry(name.into()).or_default() += &self.canonical(&kept).text;
        }
        for body in &self.bodies {
            let linkage = body.header.iter().take_while(|word| is_among(word, LINKAGE_WORDS));
            let trailer = body.trailer().iter().filter(|token| !token.starts_with('#'));
            let kept: Tokens = linkage.chain(trailer).copied().collect();
            outline.insert(body.header[body.name_place()].into(), self.canonical(&kept).text);
        }
        outline
    }
}

/// An attribute group, less what only steers the back end.
fn without_steering<'a>(mut group: &[&'a str]) -> Tokens<'a> {
    let mut kept = Tokens::new();
    loop {
        group = match group {
            [] => return kept,
            [name, "=", _, rest @ ..] if steers(name) => rest,
            [token, rest @ ..] => {
                kept.push(token);
                rest
            }
        };
    }
}

/// Of an attribute's name, as it is printed.
pub fn steers(name: &str) -> bool {
    STEERING_ATTRIBUTES.contains(&name.trim_matches('"'))
}

fn is_debug_node(node: &[&str]) -> bool {
    node.iter().take(2).any(|token| token.starts_with("!DI"))
}
