//! Ends tidily on Ctrl-C.

use std::io;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// How long the files that are being written may hold up the end.
const PATIENCE: Duration = Duration::from_secs(2);

/// On SIGINT or SIGTERM, calls `tidy` and dies of the signal, as a shell expects. Workers follow.
pub fn on_interrupt(tidy: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // With SIGXFSZ caught, a file that is over the size limit gives an error like a full disk.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
            crate::files::stop_writing(PATIENCE);
            tidy();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}
