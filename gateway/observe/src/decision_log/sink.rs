//! Where lines go: a file that is rotated, a pipe, or standard output.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Sink(Option<OpenFile>);

struct OpenFile {
    path: PathBuf,
    file: File,
}

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// Opens the file, unless that could wait for a reader. It writes nothing, since the writer may be at work.
pub(super) fn check(path: &Path) -> io::Result<()> {
    let is_pipe = fs::metadata(path).is_ok_and(|found| found.file_type().is_fifo());
    if !is_stdout(path) && !is_pipe {
        open(path)?;
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)
}

impl Sink {
    /// After a failure the file is opened anew, which ends a line that was left torn.
    pub(super) fn append(&mut self, path: &Path, max_bytes: usize, line: &[u8]) -> io::Result<()> {
        if is_stdout(path) {
            return io::stdout().write_all(line);
        }
        let mut open = match self.0.take().filter(|open| open.is_at(path)) {
            Some(open) => open,
            None => OpenFile::new(path)?,
        };
        let found = open.file.metadata()?;
        let overflows = found.len() + line.len() as u64 > max_bytes as u64;
        if found.is_file() && found.len() > 0 && overflows {
            let current = fs::canonicalize(path)?;
            fs::rename(&current, current.with_added_extension("1"))?;
            open = OpenFile::new(path)?;
        }
        open.file.write_all(line)?;
        self.0 = Some(open);
        Ok(())
    }

    pub(super) fn close_unless_at(&mut self, path: Option<&Path>) {
        self.0.take_if(|open| Some(&*open.path) != path);
    }
}

impl OpenFile {
    fn new(path: &Path) -> io::Result<Self> {
        let mut file = open(path)?;
        let found = file.metadata()?;
        if found.is_file() && found.len() > 0 {
            let mut last = [0];
            File::open(path)?.read_exact_at(&mut last, found.len() - 1)?;
            if last != *b"\n" {
                file.write_all(b"\n")?;
            }
        }
        let path = path.to_owned();
        Ok(Self { path, file })
    }

    /// Someone may have moved or deleted the file.
    fn is_at(&self, path: &Path) -> bool {
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|f| (f.dev(), f.ino()));
        self.path == path && identity(fs::metadata(path)) == identity(self.file.metadata())
    }
}
