//! Reads the attributes that `ValueAttributes` holds only as text.

use crate::ir::{Type, ValueAttributes};

/// Wherever they stand.
const OF_VALUES: [&str; 2] = ["dereferenceable_or_null", "nofpclass"];
/// On a parameter or an argument.
const OF_POINTERS: [&str; 4] = ["captures", "readnone", "readonly", "writeonly"];

/// The names in a `nofpclass`, with the bits of `llvm.is.fpclass`.
const FLOAT_CLASSES: [(&str, u128); 16] = [
    ("all", 0x3ff),
    ("nan", 0x3),
    ("snan", 0x1),
    ("qnan", 0x2),
    ("inf", 0x204),
    ("ninf", 0x4),
    ("pinf", 0x200),
    ("norm", 0x108),
    ("nnorm", 0x8),
    ("pnorm", 0x100),
    ("sub", 0x90),
    ("nsub", 0x10),
    ("psub", 0x80),
    ("zero", 0x60),
    ("nzero", 0x20),
    ("pzero", 0x40),
];

/// The name and the whole text of each attribute in `other`.
pub fn listed(attrs: &ValueAttributes) -> impl Iterator<Item = (&str, &str)> {
    let mut depth = 0;
    let ends = move |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ' ' && depth == 0
    };
    let texts = attrs.other.split(ends).filter(|text| !text.is_empty());
    texts.map(|text| (text.split('(').next().unwrap_or(text), text))
}

/// What stands in the brackets of an attribute.
pub fn arguments<'a>(attrs: &'a ValueAttributes, name: &'a str) -> impl Iterator<Item = &'a str> {
    listed(attrs)
        .filter(move |it| it.0 == name)
        .map(|it| it.1[it.0.len()..].trim_matches(['(', ')']))
}

/// The attributes that are not modelled, nor among `handled`.
pub fn unmodelled<'a>(attrs: &'a ValueAttributes, ty: Type, handled: &[&str]) -> Vec<&'a str> {
    let is_modelled = |name: &str| {
        !ty.is_opaque()
            && (OF_VALUES.contains(&name) || OF_POINTERS.contains(&name) || handled.contains(&name))
    };
    listed(attrs).filter(|it| !is_modelled(it.0)).map(|it| it.1).collect()
}

pub fn forbids_reads(attrs: &ValueAttributes) -> bool {
    attrs.has("readnone") || attrs.has("writeonly")
}

pub fn forbids_writes(attrs: &ValueAttributes) -> bool {
    attrs.has("readnone") || attrs.has("readonly")
}

/// Any other `captures` is taken to allow everything.
pub fn forbids_capture(attrs: &ValueAttributes) -> bool {
    arguments(attrs, "captures").any(|it| it == "none")
}

pub fn implies_noundef(attrs: &ValueAttributes) -> bool {
    attrs.implies_noundef() || attrs.has("dereferenceable_or_null")
}

/// The classes that `nofpclass` rules out, with the bits of `llvm.is.fpclass`.
pub fn excluded_classes(attrs: &ValueAttributes) -> u128 {
    let words = arguments(attrs, "nofpclass").flat_map(|it| it.split(' '));
    let classes = words.filter_map(|word| FLOAT_CLASSES.iter().find(|it| it.0 == word));
    classes.fold(0, |all, it| all | it.1)
}
