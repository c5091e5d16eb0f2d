//! What an access promises about the other accesses to its bytes: by TBAA, by scopes and by `noalias`.

/// Sets of classes of accesses, one bit for each. Unless both only read, no access may share a byte
/// with one of a class that it is apart from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Claims {
    pub is: u32,
    pub apart: u32,
}

/// The first two are the fields of a struct of two `int`s.
const TYPES: [&str; 7] = ["first", "second", "int", "short", "long", "float", "pointer"];
const INTS: u32 = 0b111;
/// The classes of the scope lists {left}, {right} and {left, right} follow those of the types.
const FIRST_SCOPE: usize = TYPES.len();
pub const SCOPES: u32 = 0b111 << FIRST_SCOPE;

/// The class of the accesses that are based on an argument, counted from 1.
pub fn based_on(argument: usize) -> u32 {
    1 << (FIRST_SCOPE + 3 + argument)
}

impl Claims {
    /// Adds what one attachment says. `node` is written out in full.
    pub fn attach(&mut self, kind: &str, node: &str) {
        let names = |name: &str| node.contains(&format!("\"{name}\""));
        let scopes = usize::from(names("left")) | usize::from(names("right")) << 1;
        match kind {
            "tbaa" => {
                let field = names("pair").then(|| usize::from(node.ends_with("i64 4}")));
                let Some(class) = field.or_else(|| TYPES.into_iter().position(names)) else {
                    return;
                };
                let compatible = match TYPES[class] {
                    "int" => INTS,
                    "first" | "second" => 1 << class | 0b100,
                    _ => 1 << class,
                };
                self.is |= 1 << class;
                self.apart |= ((1 << TYPES.len()) - 1) & !compatible;
            }
            "alias.scope" => self.is |= [0, 1, 2, 4][scopes] << FIRST_SCOPE,
            "noalias" => self.apart |= [0, 1, 2, 7][scopes] << FIRST_SCOPE,
            _ => {}
        }
    }

    pub fn excludes(self, other: Self) -> bool {
        self.is & other.apart | self.apart & other.is != 0
    }

    pub fn add(&mut self, other: Self) {
        self.is |= other.is;
        self.apart |= other.apart;
    }
}
