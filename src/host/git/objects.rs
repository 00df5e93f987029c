use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use super::Repository;

/// One `git cat-file --batch` process, which serves every file of a revision.
pub(super) struct Objects {
    process: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Objects {
    pub fn open(repository: &Repository) -> io::Result<Objects> {
        let mut command = repository.git(&["cat-file", "--batch"]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (requests, replies) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Objects { process, requests, replies: BufReader::new(replies) })
    }

    /// An object's content, or `None` if it is larger than the limit.
    pub fn read(&mut self, id: &str, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
        self.requests.write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.replies.read_line(&mut header)?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse::<u64>().ok());
        let size = size.ok_or_else(|| io::Error::other(format!("git does not have the object {id}")))?;
        let mut content = vec![0; if size <= max_bytes { size as usize } else { 0 }];
        self.replies.read_exact(&mut content)?;
        // What is left of the reply ends with a line feed.
        io::copy(&mut (&mut self.replies).take(size - content.len() as u64 + 1), &mut io::sink())?;
        Ok((size <= max_bytes).then_some(content))
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        // The process may have ended by itself, which is as good.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
