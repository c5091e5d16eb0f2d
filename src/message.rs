//! Messages between eggopt's processes: a JSON value and a module, each after its length.

use std::io::{self, BufWriter, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn send(pipe: impl Write, value: &impl Serialize, module: &[u8]) -> io::Result<()> {
    let mut pipe = BufWriter::new(pipe);
    for part in [&serde_json::to_vec(value)?, module] {
        pipe.write_all(&(part.len() as u64).to_le_bytes())?;
        pipe.write_all(part)?;
    }
    pipe.flush()
}

pub fn receive<T: DeserializeOwned>(mut pipe: impl Read) -> io::Result<(T, Vec<u8>)> {
    let mut part = || {
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        pipe.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        bytes.try_reserve_exact(length as usize)?;
        match pipe.by_ref().take(length).read_to_end(&mut bytes)? as u64 == length {
            true => Ok(bytes),
            false => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
        }
    };
    Ok((serde_json::from_slice(&part()?)?, part()?))
}
