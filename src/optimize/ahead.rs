//! Lets other threads work ahead of the one that must take their results in order.

use std::sync::mpsc;

use rayon::Yield;

use crate::ir::Limit;

/// Makes the items on any threads of the pool, and hands each to `take` on this one, the first first.
pub fn for_each<T: Send>(count: usize, make: impl Fn(usize) -> T + Sync, mut take: impl FnMut(T)) {
    let make = &make;
    rayon::in_place_scope_fifo(|scope| {
        let order = |index| {
            let (sender, receiver) = mpsc::sync_channel(1);
            scope.spawn_fifo(move |_| drop(sender.send(Limit::count_apart(move || make(index)))));
            receiver
        };
        for receiver in (0..count).map(order).collect::<Vec<_>>() {
            // While it waits, this thread makes the next item that no other has begun.
            let counted = loop {
                match receiver.try_recv() {
                    Ok(counted) => break Ok(counted),
                    Err(_) if rayon::yield_local() == Some(Yield::Executed) => {}
                    Err(_) => break receiver.recv(),
                }
            };
            // Only a task that has panicked sends nothing, and the scope passes its panic on.
            let Ok(counted) = counted else { return };
            take(counted());
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_and_their_limits_come_in_order_on_any_number_of_threads() {
        for threads in [1, 2, 5] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let make = |index: usize| Limit::new("odd", 0).allows(index % 2).then_some(index);
            let mut taken = Vec::new();
            let all = || for_each(100, make, |item| taken.extend(item));
            let ((), limits) = pool.install(|| Limit::count_during(all));
            assert_eq!((taken, limits["odd"]), ((0..100).step_by(2).collect(), 50));
        }
    }
}
