//! Reads the files that a profile is made of, and tracks them so that a change causes a reload.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;
use toolquay_compiler::{did_you_mean, text};

/// Each file and directory that a profile was read from, with the version that was last seen.
static WATCHED: Mutex<BTreeMap<PathBuf, Version>> = Mutex::new(BTreeMap::new());

/// The inode, size and modification time of a file, or `None` if it is missing.
type Version = Option<(u64, u64, SystemTime)>;

fn version(path: &Path) -> Version {
    path.metadata().and_then(|file| Ok((file.ino(), file.len(), file.modified()?))).ok()
}

/// Watches a file or a directory for changes. Call it before reading, so that no change is missed.
pub fn watch(path: &Path) {
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    watched.entry(path.to_owned()).or_insert_with(|| version(path));
}

/// Whether any watched file has changed since it was read, or since the last call.
pub(crate) fn files_changed() -> bool {
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    watched
        .iter_mut()
        .fold(false, |any, (path, last)| (std::mem::replace(last, version(path)) != *last) || any)
}

/// Reads and [watches](watch) a file. If it is missing, the error suggests a similar name.
pub fn read_file(path: &Path) -> anyhow::Result<Bytes> {
    watch(path);
    let read = std::fs::File::open(path).and_then(read_limited);
    read.map_err(|error| {
        let directory =
            path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let neighbours = std::fs::read_dir(directory).into_iter().flatten().flatten();
        let names = neighbours.filter_map(|entry| entry.file_name().into_string().ok());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let hint = if error.kind() == std::io::ErrorKind::NotFound {
            did_you_mean(&name, names)
        } else {
            String::new()
        };
        anyhow::anyhow!("cannot read {}: {error}{hint}", path.display())
    })
}

/// Reads at most one byte more than a file may hold, so that decoding reports the excess.
pub fn read_limited(reader: impl Read) -> std::io::Result<Bytes> {
    let mut bytes = Vec::new();
    reader.take(text::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}
