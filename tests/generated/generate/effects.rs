//! Statements that read and write memory.

use super::builder::{Builder, Value};
use super::places::{BYTE, LONG, Place, global, scope_list};
use crate::generated::model::{GLOBALS, Type};
use crate::generated::rng::Rng;

impl Builder<'_> {
    pub fn load_from(&mut self, place: &Place) -> Value {
        let (ty, mut rest) = (&place.ty, self.at_place(place));
        if matches!(ty, Type::Int(_)) && self.rng.percent(self.flag_rate / 4) {
            let (low, high) = self.rng.pick(&[(0, 2), (0, 4), (1, 0), (0, -1), (-1, 1)]);
            rest += &format!(", !range !{{{ty} {low}, {ty} {high}}}");
        }
        if self.rng.percent(self.flag_rate / 2) {
            rest += ", !noundef !{}";
        }
        self.define(ty, format!("load {ty}, {rest}"))
    }

    pub fn store_to(&mut self, place: &Place, value: &Value) {
        let rest = self.at_place(place);
        self.line(format!("store {value}, {rest}"));
    }

    /// A constant, a value in scope, or one op on such.
    pub fn simple(&mut self, ty: &Type) -> Value {
        match self.rng.below(10) {
            0..3 => self.constant(ty),
            3..5 if ty.is_int() => {
                let args = [self.value(ty, 0), self.constant(ty)];
                let op = self.rng.word("add add sub and or xor mul umin");
                self.instruction(&[op], &args, ty).expect("a known op")
            }
            _ => self.value(ty, 0),
        }
    }

    pub fn load(&mut self) {
        let place = self.place();
        let value = self.load_from(&place);
        if value.ty == *value.ty.lane() && value.ty.is_int() && self.rng.percent(15) {
            let (ty, amount) = (&value.ty, 8 * self.rng.below(value.ty.bits() as usize / 8));
            let high = self.define(ty, format!("lshr {value}, {amount}"));
            match self.rng.percent(50) {
                true => self.resize(high, &BYTE),
                false => self.define(ty, format!("and {high}, 127")),
            };
        }
    }

    pub fn store(&mut self) {
        let place = self.place();
        let value = self.simple(&place.ty);
        self.store_to(&place, &value);
    }

    /// Loads, and stores the value or one made from it, mostly to the same place.
    pub fn update(&mut self) {
        let from = self.place();
        let mut value = self.load_from(&from);
        if value.ty.is_int() && self.rng.percent(65) {
            let (args, op) =
                ([value.clone(), self.simple(&from.ty)], self.rng.word("add add or xor"));
            value = self.instruction(&[op], &args, &from.ty).expect("a known op");
        } else if self.rng.percent(60) {
            self.store();
        }
        let to = if self.rng.percent(75) { from } else { Place { ty: from.ty, ..self.place() } };
        self.store_to(&to, &value);
    }

    /// Two accesses of one place, and between them one thing that may or may not touch it.
    pub fn straddle(&mut self) {
        let place = self.place();
        let access = |at: &mut Self, stores| match at.rng.percent(stores) {
            true => {
                let value = at.simple(&place.ty);
                at.store_to(&place, &value);
            }
            false => drop(at.load_from(&place)),
        };
        access(self, 70);
        match self.rng.below(8) {
            0 | 1 => self.ordered(),
            2 | 3 => self.bulk(),
            4 => self.call(),
            _ => {
                let (other, value) = (self.new_place(place.ty.clone()), self.simple(&place.ty));
                self.store_to(&other, &value);
            }
        }
        access(self, 40);
    }

    /// The places of the parts of a wider integer, now and then with a gap or out of order, and its type.
    fn parts(&mut self) -> (Vec<Place>, Type) {
        let (width, count) = self.rng.pick(&[(8, 2), (8, 2), (8, 4), (16, 2), (32, 2)]);
        let first = self.new_place(Type::Int(width));
        let gap = u32::from(self.rng.percent(8));
        let mut parts: Vec<Place> =
            (0..count).map(|at| self.beside(&first, (at + gap * at.min(1)) * width / 8)).collect();
        if self.rng.percent(25) {
            parts.reverse();
        }
        (parts, Type::Int(width * count))
    }

    /// Reads adjacent parts, and joins or compares them.
    pub fn gather(&mut self) {
        let ((parts, wide), compares) = (self.parts(), self.rng.percent(40));
        let (other, join) =
            (self.new_place(parts[0].ty.clone()), self.rng.word("and and select or"));
        let (against_memory, mut whole) = (self.rng.percent(50), None::<Value>);
        for (at, place) in (0..).zip(&parts) {
            let (part, width) = (self.load_from(place), place.ty.width());
            let piece = if compares {
                let twin = against_memory.then(|| self.beside(&other, at * width / 8));
                let twin = twin.map(|it| self.load_from(&it)).unwrap_or(Self::splat(&part.ty, 1));
                let test = if join == "or" { "ne" } else { "eq" };
                self.define(&Type::BOOL, format!("icmp {test} {part}, {}", twin.name))
            } else {
                let piece = self.define(&wide, format!("zext {part} to {wide}"));
                if at == 0 {
                    piece
                } else {
                    self.define(&wide, format!("shl {piece}, {}", at * width))
                }
            };
            let inst = whole.map(|whole| match join {
                _ if !compares => format!("or {whole}, {}", piece.name),
                "select" => format!("select {whole}, {piece}, i1 false"),
                _ => format!("{join} {whole}, {}", piece.name),
            });
            whole = Some(inst.map_or(piece.clone(), |inst| self.define(&piece.ty, inst)));
            if self.rng.percent(6) {
                self.store();
            }
        }
    }

    /// Writes adjacent parts: constants, or the pieces of one value.
    pub fn scatter(&mut self) {
        let (parts, wide) = self.parts();
        let whole = self.rng.percent(50).then(|| self.value(&wide, 0));
        for (at, place) in (0..).zip(&parts) {
            let piece = match &whole {
                Some(whole) => {
                    let high =
                        self.define(&wide, format!("lshr {whole}, {}", at * place.ty.width()));
                    self.resize(high, &place.ty)
                }
                None => self.constant(&place.ty),
            };
            self.store_to(place, &piece);
            if self.rng.percent(6) {
                self.load();
            }
        }
    }

    pub fn bulk(&mut self) {
        let length = match self.rng.percent(20) {
            true => self.index(3),
            false => Self::splat(&LONG, self.rng.pick(&[0, 1, 2, 3, 4, 4, 8, 8])),
        };
        let (op, to) = (self.rng.word("memset memcpy memmove"), self.place());
        let from = if op == "memset" { self.simple(&BYTE) } else { self.place().pointer };
        let (align, is_volatile) = (self.rng.pick(&[1, to.align]), self.rng.percent(5));
        let to = format!("ptr align {align} {}", to.pointer.name);
        self.line(format!("call void @llvm.{op}({to}, {from}, {length}, i1 {is_volatile})"));
    }

    /// One of the functions of `world.ll`.
    pub fn call(&mut self) {
        let name = self
            .rng
            .word("mix same peek peek poke bump move keep total inspect clobber throw.if hang.if");
        let args = match name {
            "total" | "inspect" | "clobber" => String::new(),
            "mix" => self.simple(&BYTE).to_string(),
            "throw.if" | "hang.if" => self.condition().to_string(),
            "poke" => format!("{}, {}", self.place().pointer, self.simple(&BYTE)),
            "move" => format!("{}, {}", self.place().pointer, self.place().pointer),
            _ => self.place().pointer.to_string(),
        };
        match name {
            "same" => {
                let pointer = self.define(&Type::Ptr, format!("call ptr @same({args})"));
                self.adopt(pointer);
            }
            "mix" | "peek" | "total" => {
                drop(self.define(&BYTE, format!("call i8 @{name}({args})")))
            }
            _ => self.line(format!("call void @{name}({args})")),
        }
    }

    /// Accesses memory through a pointer of which little is known.
    fn adopt(&mut self, pointer: Value) {
        let place = Place { pointer, ty: BYTE, align: 1, claims: String::new() };
        let value = self.simple(&BYTE);
        if self.rng.percent(60) {
            self.store_to(&place, &value)
        } else {
            drop(self.load_from(&place))
        }
        self.places.used.push(place);
    }

    /// Lets a pointer escape through memory, or takes one from there.
    pub fn pointer_in_memory(&mut self) {
        let slot = if self.rng.percent(80) { global("slot") } else { self.new_place(LONG).pointer };
        if slot.name != "@slot" || self.rng.percent(50) {
            let stored = self.place().pointer;
            self.line(format!("store {stored}, {slot}, align 1"));
        }
        if self.rng.percent(60) {
            let promise = self.rng.pick(&["", "", ", !nonnull !{}", ", !align !{i64 4}"]);
            let pointer = self.define(&Type::Ptr, format!("load ptr, {slot}, align 1{promise}"));
            self.adopt(pointer);
        }
    }

    /// A volatile or atomic access, or a fence.
    pub fn ordered(&mut self) {
        let (place, ty) = (self.place(), self.int_type());
        let ty = if place.align * 8 < ty.bits() { BYTE } else { ty };
        let (pointer, value) = (&place.pointer, self.simple(&ty));
        let align = format!("align {}", ty.bits() / 8);
        let order = self.rng.word("monotonic acquire release acq_rel seq_cst");
        let (reads, writes) =
            (order.replace("release", "unordered"), order.replace("acquire", "unordered"));
        let [reads, writes] = [reads, writes].map(|it| it.replace("acq_rel", "monotonic"));
        let inst = match self.rng.below(10) {
            0 | 1 => return self.line(format!("store volatile {value}, {pointer}, {align}")),
            2 => return self.line(format!("store atomic {value}, {pointer} {writes}, {align}")),
            3 => return self.line(format!("fence {}", order.replace("monotonic", "seq_cst"))),
            4 | 5 => format!("load volatile {ty}, {pointer}, {align}"),
            6 | 7 => format!("load atomic {ty}, {pointer} {reads}, {align}"),
            8 => {
                format!(
                    "atomicrmw {} {pointer}, {value} {order}, {align}",
                    self.rng.word("add xchg")
                )
            }
            _ => {
                let (pair, new) = (Type::Struct(vec![ty.clone(), Type::BOOL]), self.simple(&ty));
                let inst = format!("cmpxchg {pointer}, {value}, {new} {order} monotonic, {align}");
                format!("extractvalue {}, 0", self.define(&pair, inst))
            }
        };
        self.define(&ty, inst);
    }

    /// Compares two addresses, or reads their difference or their low bits.
    pub fn address_arithmetic(&mut self) {
        let a = self.place();
        let b = match self.rng.below(6) {
            0 => Value { ty: Type::Ptr, name: "null".into() },
            1 | 2 => self.place().pointer,
            _ => {
                let index = self.index(3);
                self.step_over(&a.ty, &a.pointer, &index)
            }
        };
        if self.rng.percent(50) {
            let test = self.rng.word("eq eq ne ult ule ugt uge slt");
            let holds = self.define(&Type::BOOL, format!("icmp {test} {}, {}", a.pointer, b.name));
            if self.rng.percent(30) && b.name != "null" {
                let chosen = self.define(&Type::Ptr, format!("select {holds}, {}, {b}", a.pointer));
                self.adopt(chosen);
            }
            return;
        }
        let [x, y] = [&b, &a.pointer].map(|it| self.define(&LONG, format!("ptrtoint {it} to i64")));
        let inst = match self.rng.below(4) {
            0 => format!("and {x}, {}", self.rng.pick(&[1, 3, 7, 15])),
            _ => format!("sub {x}, {}", y.name),
        };
        let number = self.define(&LONG, inst);
        if self.rng.percent(30) {
            let moved =
                self.define(&Type::Ptr, format!("getelementptr i8, {}, {number}", a.pointer));
            self.adopt(moved);
        }
    }

    pub fn look_up(&mut self) {
        let tables: Vec<_> = GLOBALS.iter().filter(|it| it.is_constant).collect();
        let (table, mask) = (self.rng.pick(&tables), self.rng.pick(&[1, 3, 3, 7]));
        let index = match self.rng.percent(20) {
            true => Self::splat(&LONG, self.rng.below(table.lanes.len()) as u128),
            false => self.index(mask),
        };
        let element = Type::Int(table.ty.width());
        let pointer = self.step_over(&element, &global(&table.name), &index);
        self.scope.pop();
        let ty = if self.rng.percent(85) { element } else { self.int_type() };
        let entry = self.load_from(&Place { pointer, ty, align: 1, claims: String::new() });
        if self.rng.percent(40) {
            self.test_of(&entry);
        }
    }

    /// Starts an alloca's life anew, or what the scopes promise.
    pub fn restart(&mut self) {
        if self.places.scope_rate > 0 {
            for list in [0, 1].map(scope_list) {
                self.line(format!(
                    "call void @llvm.experimental.noalias.scope.decl(metadata {list})"
                ));
            }
        } else if !self.places.marked.is_empty() {
            let local = self.rng.pick(&self.places.marked);
            self.line(format!("call void @llvm.lifetime.end({local})"));
            self.line(format!("call void @llvm.lifetime.start({local})"));
        }
    }
}
