//! Reads logs one line at a time. A damaged line costs that line alone.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use admission_gateway_config::yaml;
use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::{Record, VERSION};

/// Room for the largest review and its patches.
const MAX_LINE_BYTES: u64 = 128 << 20;
const MAX_LISTED: usize = 10;

/// Several logs as one, in the order of time.
pub struct Logs {
    logs: Vec<(Log, Option<Record>)>,
    /// What has been passed over so far.
    pub damage: Damage,
}

/// The lines that could not be read.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Damage {
    /// How many there were.
    pub unreadable_lines: usize,
    /// The first few of them, each with its place and cause.
    pub unreadable: Vec<String>,
}

struct Log {
    name: String,
    input: Box<dyn BufRead>,
    line: usize,
    bytes_read: u64,
    /// Unknown for a pipe.
    length: Option<u64>,
}

impl Logs {
    /// `-` is standard input.
    pub fn open(paths: &[impl AsRef<Path>]) -> anyhow::Result<Self> {
        let (mut logs, mut damage) = (Vec::new(), Damage::default());
        for path in paths.iter().map(AsRef::as_ref) {
            let opened = Log::open(path);
            let mut log = opened.with_context(|| format!("can't read {}", path.display()))?;
            let first = log.next(&mut damage)?;
            logs.push((log, first));
        }
        Ok(Self { logs, damage })
    }

    /// The next line, which may be a follow-up.
    pub fn next_record(&mut self) -> anyhow::Result<Option<Record>> {
        let unfinished = self.logs.iter_mut().filter(|(_, head)| head.is_some());
        match unfinished.min_by_key(|(_, head)| head.as_ref().map(|record| record.time)) {
            Some((log, head)) => Ok(std::mem::replace(head, log.next(&mut self.damage)?)),
            None => Ok(None),
        }
    }

    /// `None` if a log is a pipe.
    pub fn percent_read(&self) -> Option<u64> {
        let logs = || self.logs.iter().map(|(log, _)| log);
        let length: u64 = logs().map(|log| log.length).sum::<Option<_>>()?;
        let read: u64 = logs().map(|log| log.bytes_read).sum();
        (100 * read).checked_div(length)
    }
}

impl Log {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let (input, mut length): (Box<dyn Read>, _) = if path == Path::new("-") {
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(path)?;
            let found = file.metadata()?;
            // A gateway may still be appending, and the replay must end.
            let length = found.is_file().then_some(found.len());
            (Box::new(file.take(length.unwrap_or(u64::MAX))), length)
        };
        let mut input: Box<dyn BufRead> = Box::new(BufReader::new(input));
        match input.fill_buf()? {
            [0x1F, 0x8B, ..] => anyhow::bail!("it is compressed; pipe it through `zcat` to `-`"),
            // PowerShell's `>` writes UTF-16.
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
                let text = yaml::text(&yaml::read_bounded(input)?);
                let text = text.map_err(|(_, cause)| anyhow!("as UTF-16, it is {cause}"))?;
                length = Some(text.len() as u64);
                input = Box::new(Cursor::new(text));
            }
            _ => {}
        }
        Ok(Self {
            name: path.display().to_string(),
            input,
            line: 0,
            bytes_read: 0,
            length,
        })
    }

    fn next(&mut self, damage: &mut Damage) -> anyhow::Result<Option<Record>> {
        loop {
            let line = self.read_line();
            let line = line.with_context(|| format!("can't read {}", self.name))?;
            if line.is_empty() {
                return Ok(None);
            }
            let place = || format!("{}:{}", self.name, self.line);
            match parse(&line).with_context(place)? {
                ParsedLine::Record(record) => return Ok(Some(*record)),
                ParsedLine::Other => {}
                ParsedLine::Damaged(cause) => {
                    damage.unreadable_lines += 1;
                    if damage.unreadable.len() < MAX_LISTED {
                        damage.unreadable.push(format!("{}: {cause}", place()));
                    }
                }
            }
        }
    }

    fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        let mut bounded = self.input.by_ref().take(MAX_LINE_BYTES);
        self.bytes_read += bounded.read_until(b'\n', &mut line)? as u64;
        if !line.ends_with(b"\n") && bounded.limit() == 0 {
            self.bytes_read += self.input.skip_until(b'\n')? as u64;
        }
        self.line += 1;
        Ok(line)
    }
}

enum ParsedLine {
    Record(Box<Record>),
    /// Blank, or of the process log, which `kubectl logs` mixes in.
    Other,
    /// The cause quotes nothing: serde's own message might repeat a value.
    Damaged(String),
}

fn parse(line: &[u8]) -> anyhow::Result<ParsedLine> {
    #[derive(Deserialize)]
    struct Header {
        version: Option<u32>,
        level: Option<String>,
    }
    let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line);
    let line = line.trim_ascii();
    let error = match serde_json::from_slice::<Record>(line) {
        Ok(record) if record.version == VERSION => return Ok(ParsedLine::Record(Box::new(record))),
        _ if line.is_empty() => return Ok(ParsedLine::Other),
        other => other.err(),
    };
    if let Ok(Header { version, level }) = serde_json::from_slice(line) {
        if level.is_some() {
            return Ok(ParsedLine::Other);
        }
        let version = version.unwrap_or(VERSION);
        ensure!(
            version == VERSION,
            "the record is of version {version}, and this gateway reads version {VERSION}"
        );
    }
    Ok(ParsedLine::Damaged(match error {
        Some(error) if error.is_eof() => "the line is torn: it ends in the middle".into(),
        Some(error) if error.is_syntax() => format!("not JSON at column {}", error.column()),
        _ => "not a decision record".into(),
    }))
}
