//! Which file of `src` takes names from which. Code under `#[cfg(test)]` does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The segments of a path such as `super::Editor`.
type Segments = Vec<String>;

/// For each file, the files that define what it uses, with the names that it takes from each.
pub type Imports = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

#[derive(Default)]
struct Module {
    file: String,
    children: Vec<String>,
    /// The children that are written in braces, in the same file.
    inline: BTreeMap<String, Module>,
    definitions: BTreeSet<String>,
    /// What each name that a `use` brings in stands for.
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// The paths in the code and in private `use`s. To export a name again is not to use it.
    mentions: Vec<Segments>,
}

impl Module {
    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.add_use(path.clone(), it, is_export));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        if !is_export {
            self.mentions.push(path.clone());
        }
        self.aliases.insert(alias.unwrap_or_else(|| path[path.len() - 1].clone()), path);
    }

    /// `syn` leaves the arguments of a macro as tokens.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Segments::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) => {
                    if colons != 2 {
                        self.add_mention(std::mem::take(&mut path));
                    }
                    path.push(name.to_string());
                }
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                _ => {}
            }
            colons = 0;
        }
        self.add_mention(path);
    }

    /// A lone word in lower case may be a local variable, so it counts only through its `use`.
    fn add_mention(&mut self, path: Segments) {
        if path.len() > 1 || path.iter().any(|name| name.starts_with(char::is_uppercase)) {
            self.mentions.push(path);
        }
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let says_test = |it: &Attribute| it.parse_args::<syn::Ident>().is_ok_and(|name| name == "test");
    attributes.iter().any(|it| it.path().is_ident("cfg") && says_test(it))
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(it) => (&it.attrs, Some(&it.ident)),
            Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            Item::Static(it) => (&it.attrs, Some(&it.ident)),
            Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            Item::Type(it) => (&it.attrs, Some(&it.ident)),
            Item::Impl(it) => (&it.attrs, None),
            Item::Mod(it) => (&it.attrs, None),
            Item::Use(it) => (&it.attrs, None),
            _ => (&Vec::new(), None),
        };
        if is_for_tests(attributes) {
            return;
        }
        self.definitions.extend(name.map(ToString::to_string));
        match item {
            Item::Mod(it) => {
                self.children.push(it.ident.to_string());
                if let Some((_, items)) = &it.content {
                    let mut child = Self { file: self.file.clone(), ..Self::default() };
                    items.iter().for_each(|item| child.visit_item(item));
                    self.inline.insert(it.ident.to_string(), child);
                }
            }
            Item::Use(it) => {
                self.add_use(Vec::new(), &it.tree, !matches!(it.vis, Visibility::Inherited));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_expr_call(&mut self, call: &syn::ExprCall) {
        if let syn::Expr::Path(callee) = &*call.func {
            self.mentions.extend(callee.path.get_ident().map(|name| vec![name.to_string()]));
        }
        visit::visit_expr_call(self, call);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_mention(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_tokens(call.tokens.clone());
        visit::visit_macro(self, call);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// The modules by their paths from the crate's root.
struct Crate(BTreeMap<Segments, Module>);

/// A module, and an item that it defines unless the module itself is meant.
type Place = (Segments, Option<String>);

impl Crate {
    fn load(&mut self, src: &Path, path: Segments) {
        let stem = if path.is_empty() { "lib".into() } else { path.join("/") };
        let is_file = src.join(format!("{stem}.rs")).exists();
        let file = if is_file { format!("{stem}.rs") } else { format!("{stem}/mod.rs") };
        let text = std::fs::read_to_string(src.join(&file)).expect(&file);
        let syntax = syn::parse_file(&text).expect(&file);
        let mut module = Module { file, ..Module::default() };
        module.visit_file(&syntax);
        self.add(src, path, module);
    }

    fn add(&mut self, src: &Path, path: Segments, mut module: Module) {
        for name in &module.children {
            let below = [&path[..], std::slice::from_ref(name)].concat();
            match module.inline.remove(name) {
                Some(child) => self.add(src, below, child),
                None => self.load(src, below),
            }
        }
        self.0.insert(path, module);
    }

    /// Follows `path` from the module `from`, through re-exports. `None` is outside the crate.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<Place> {
        let mut place = (from.to_vec(), None);
        for (index, name) in path.iter().enumerate() {
            place = match name.as_str() {
                _ if place.1.is_some() => break,
                "crate" => (Vec::new(), None),
                "self" => place,
                "super" => (place.0.split_last()?.1.to_vec(), None),
                _ => match self.look_up(&place.0, name, index + 1 == path.len()) {
                    Some(found) => found,
                    // What a macro defines is not in `definitions`.
                    None if index > 0 && !self.0[&place.0].aliases.contains_key(name) => {
                        (place.0, Some(name.clone()))
                    }
                    None => return None,
                },
            };
        }
        Some(place)
    }

    fn look_up(&self, at: &[String], name: &String, is_last: bool) -> Option<Place> {
        let module = &self.0[at];
        let child = || ([at, std::slice::from_ref(name)].concat(), None);
        let is_child = module.children.contains(name);
        // A function may have the name of its module, as in `pub use merge::merge`.
        if is_child && !is_last {
            return Some(child());
        }
        if module.definitions.contains(name) {
            return Some((at.to_vec(), Some(name.clone())));
        }
        match module.aliases.get(name) {
            Some(path) if path[0] != *name || is_child => self.resolve(at, path),
            Some(path) if path.len() == 1 => Some((at.to_vec(), Some(name.clone()))),
            Some(_) => None,
            None if is_child => Some(child()),
            None => module.globs.iter().find_map(|glob| {
                let is_ours = ["crate", "super", "self"].contains(&glob[0].as_str())
                    || module.children.contains(&glob[0]);
                match self.resolve(at, is_ours.then_some(glob)?)? {
                    (other, None) if self.0[&other].definitions.contains(name) => {
                        Some((other, Some(name.clone())))
                    }
                    _ => None,
                }
            }),
        }
    }
}

pub fn imports(src: &Path) -> Imports {
    let mut all = Crate(BTreeMap::new());
    all.load(src, Vec::new());
    let mut imports = Imports::new();
    for (path, module) in &all.0 {
        let taken = imports.entry(module.file.clone()).or_default();
        for mention in &module.mentions {
            if let Some((other, Some(name))) = all.resolve(path, mention)
                && all.0[&other].file != module.file
            {
                taken.entry(all.0[&other].file.clone()).or_default().insert(name);
            }
        }
    }
    imports
}
