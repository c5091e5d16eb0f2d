//! Grows like regions from like points, in step, for as long as they agree.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::points::{PointId, Points, shape_of};
use crate::ir::{Limit, Op, Point, Value};

/// A region has at most this many instructions.
const REGION_SIZE: Limit = Limit::new("merged-instructions", 300);

/// One point of each instance.
pub type Row = SmallVec<[PointId; 4]>;

/// Which constants must agree. With fewer, more instances are alike, and more comes in through phis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Strictness {
    Constants,
    Offsets,
    Loose,
}

/// The first row is the entry, and each row comes after those that dominate it.
#[derive(Clone)]
pub struct Region {
    pub rows: Vec<Row>,
    /// The instance and the row of each point.
    owners: FxHashMap<PointId, (usize, usize)>,
}

impl Region {
    fn of(rows: impl IntoIterator<Item = Row>) -> Self {
        let mut region = Self { rows: Vec::new(), owners: FxHashMap::default() };
        rows.into_iter().for_each(|row| region.push(row));
        region
    }

    fn push(&mut self, row: Row) {
        let number = self.rows.len();
        self.owners.extend(row.iter().enumerate().map(|(instance, &id)| (id, (instance, number))));
        self.rows.push(row);
    }

    pub fn instances(&self) -> usize {
        self.rows[0].len()
    }

    pub fn owner(&self, id: PointId) -> Option<(usize, usize)> {
        self.owners.get(&id).copied()
    }

    pub fn targets(&self, points: &Points, row: usize, side: usize) -> Row {
        self.rows[row].iter().map(|&id| points.next(id, side)).collect()
    }

    /// The row that an edge leads to, if it stays within every instance.
    pub fn inner_target(&self, points: &Points, row: usize, side: usize) -> Option<usize> {
        let (_, next) = self.owner(points.next(self.rows[row][0], side))?;
        let mut pairs = self.rows[row].iter().zip(&self.rows[next]);
        let is_entered = next > 0 || points.inst(self.rows[0][0]).is_none();
        (is_entered && pairs.all(|(&from, &to)| points.next(from, side) == to)).then_some(next)
    }

    /// What is left if a row goes, and with it all that can be entered from the side.
    pub fn without(&self, points: &Points, row: Option<usize>) -> Option<Self> {
        let rows = self.rows.iter().enumerate().filter(|entry| Some(entry.0) != row);
        let mut region = Self::of(rows.map(|entry| entry.1.clone()));
        (row != Some(0)).then_some(())?;
        loop {
            let mut inner = vec![0; region.rows.len()];
            let mut is_reached = vec![false; region.rows.len()];
            is_reached[0] = true;
            for from in 0..region.rows.len() {
                let sides =
                    0..points.edge_count(region.rows[from][0]) * usize::from(is_reached[from]);
                for next in sides.filter_map(|side| region.inner_target(points, from, side)) {
                    inner[next] += 1;
                    is_reached[next] = true;
                }
            }
            let is_closed = |number: usize| match points.all[region.rows[number][0]].point {
                Point::Start(_) => region.rows[number].iter().all(|&id| {
                    points.edges_into[points.all[id].block]
                        == inner[number] + usize::from(number == 0)
                }),
                Point::Inst(_) => is_reached[number],
            };
            let kept: Vec<usize> = (0..region.rows.len()).filter(|&it| is_closed(it)).collect();
            if kept.len() == region.rows.len() {
                return Some(region);
            }
            (kept.first() == Some(&0)).then_some(())?;
            region = Self::of(kept.into_iter().map(|number| region.rows[number].clone()));
        }
    }
}

/// For each value that depends on what its instance does, that instance and a hash of how.
pub type Signatures = FxHashMap<Value, (usize, u64)>;

pub struct Growth {
    pub region: Option<Region>,
    pub signatures: Signatures,
    /// Entries of fewer instances, which agree on more.
    pub subsets: Vec<Row>,
    pub steps: usize,
}

pub struct Grower<'a> {
    points: &'a Points<'a>,
    strictness: Strictness,
    signatures: Signatures,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl<'a> Grower<'a> {
    pub fn new(points: &'a Points<'a>, strictness: Strictness) -> Self {
        Self { points, strictness, signatures: Signatures::default() }
    }

    /// Points can start like regions only if this is the same for them.
    pub fn entry_key(&self, id: PointId) -> Option<u64> {
        let shape = self.points.all[id].shape?;
        Some(self.points.inst(id).map_or(shape, |value| hash((shape, self.operands(0, value)))))
    }

    fn signature(&self, instance: usize, value: Value) -> Option<u64> {
        self.signatures.get(&value).filter(|entry| entry.0 == instance).map(|entry| entry.1)
    }

    fn operands(&self, instance: usize, user: Value) -> u64 {
        let editor = self.points.editor;
        let is_address = matches!(editor[user].op, Op::Gep(_));
        let of_invariant = |value: Value| match self.strictness {
            Strictness::Loose => 0,
            _ if editor.offset_base(value).is_some() => {
                let indices = editor[value].args[1..].iter().map(|&index| editor[index].op);
                indices.fold(1, |sum, index| hash((sum, index)))
            }
            _ if !editor[value].op.is_constant() => 0,
            Strictness::Offsets if !is_address => 0,
            _ => hash(editor[value].op),
        };
        let of_operand =
            |&arg: &Value| self.signature(instance, arg).unwrap_or_else(|| of_invariant(arg));
        editor[user].args.iter().map(of_operand).fold(0, |sum, operand| hash((sum, operand, 1)))
    }

    /// Takes note of a point's values as those of a row, and returns what its likes must agree on.
    fn visit(&mut self, instance: usize, id: PointId, row: usize) -> Option<u64> {
        let (editor, shape) = (self.points.editor, self.points.all[id].shape?);
        let own = self.points.inst(id);
        for &value in self.points.values(id) {
            let varies = |&arg: &Value| self.signature(instance, arg).is_some();
            let signature = match own {
                None => hash((row, editor[value].ty, 2)),
                Some(own) if own == value => hash((row, 3)),
                _ if editor[value].args.iter().any(varies) => {
                    hash((shape_of(editor, value), self.operands(instance, value)))
                }
                _ => continue,
            };
            self.signatures.insert(value, (instance, signature));
        }
        Some(own.map_or(shape, |own| hash((shape, self.operands(instance, own)))))
    }

    pub fn grow(mut self, entries: &[PointId]) -> Growth {
        let (points, cfg) = (self.points, self.points.editor.cfg());
        let (mut region, mut subsets) = (Region::of([]), Vec::<Row>::new());
        let (mut work, mut size, mut steps) = (vec![Row::from_slice(entries)], 0, 0);
        while let Some(row) = work.pop() {
            let is_entry = region.rows.is_empty();
            // A row may have thousands of points before it is cut into smaller ones.
            let mut sorted = row.clone();
            sorted.sort_unstable();
            let is_unique = |id| sorted.get(sorted.partition_point(|&it| it < id) + 1) != Some(&id);
            let may_join = |instance: usize, id: PointId| {
                let blocks = [entries[instance], id].map(|id| points.all[id].block);
                region.owner(id).is_none()
                    && is_unique(id)
                    && (is_entry
                        || points.inst(id).is_some()
                        || cfg.strictly_dominates(blocks[0], blocks[1]))
            };
            let number = region.rows.len();
            let key = |(instance, &id): (usize, &PointId)| {
                may_join(instance, id).then(|| self.visit(instance, id, number))?
            };
            let keys: SmallVec<[Option<u64>; 4]> = row.iter().enumerate().map(key).collect();
            steps += row.len();
            let edges = points.edge_count(row[0]);
            let agrees = |instance: usize| {
                keys[instance] == keys[0] && points.edge_count(row[instance]) == edges
            };
            if keys[0].is_none() || !(0..row.len()).all(agrees) {
                let visited = row.iter().zip(&keys).filter(|entry| entry.1.is_some());
                for value in visited.flat_map(|entry| points.values(*entry.0)) {
                    self.signatures.remove(value);
                }
                let keyed =
                    keys.iter().zip(entries).filter_map(|(key, &entry)| Some(((*key)?, entry)));
                subsets
                    .extend(groups(keyed.collect()).into_iter().filter(|it| it.len() < row.len()));
                continue;
            }
            size += points.values(row[0]).len();
            region.push(row);
            if !REGION_SIZE.allows(size) {
                break;
            }
            work.extend((0..edges).rev().map(|side| region.targets(points, number, side)));
        }
        let region = Some(region).filter(|it| !it.rows.is_empty());
        Growth { region, signatures: self.signatures, subsets, steps }
    }
}

/// The points that share a key with another, in order.
pub fn groups(mut keyed: Vec<(u64, PointId)>) -> Vec<Row> {
    keyed.sort_unstable();
    let runs = keyed.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > 1);
    let mut groups: Vec<Row> = runs.map(|run| run.iter().map(|entry| entry.1).collect()).collect();
    groups.sort_unstable();
    groups
}
