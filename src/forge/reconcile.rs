//! Brings the comments on a pull request in line with a review, the same way on every forge.

use std::collections::HashSet;
use std::io::{self, Write};

use super::drafts::{MAX_INLINE, SUMMARY_KEY};
use super::{Comment, CommentKind, Draft, Error, Forge, Review};
use crate::output::printable;
use crate::source::words::count;

/// How often the comments are read again after a request whose outcome is unknown.
const MAX_ROUNDS: usize = 4;

/// What is to be done, given the comments that are there.
pub struct Plan<'a> {
    review: &'a Review<'a>,
    post: Vec<&'a Draft>,
    delete: Vec<Comment>,
    summary: Option<Comment>,
    /// The keys of the findings that have an inline comment.
    commented: HashSet<String>,
}

/// What was done.
#[derive(Debug, Default)]
pub struct Tally {
    pub posted: usize,
    pub deleted: usize,
    pub wrote_summary: bool,
}

pub fn plan<'a>(review: &'a Review<'a>, mut own_comments: Vec<Comment>) -> Plan<'a> {
    let current = review.keys();
    let (mut delete, mut summary, mut commented) = (Vec::new(), None, HashSet::new());
    // Of two comments that say the same, as after two runs at once, the one with a reply stays, or else the older.
    own_comments.sort_by_key(|comment| (!comment.has_reply, comment.id));
    for comment in own_comments {
        let Some(key) = review.label.key_of(&comment.body) else { continue };
        match comment.kind {
            CommentKind::General if key != SUMMARY_KEY => {}
            CommentKind::General if summary.is_none() => summary = Some(comment),
            CommentKind::Inline if current.contains(key) && commented.insert(key.to_owned()) => {}
            _ if comment.has_reply => {}
            _ => delete.push(comment),
        }
    }
    let post = review.drafts.iter().take(MAX_INLINE).filter(|draft| !commented.contains(&draft.key)).collect();
    Plan { review, post, delete, summary, commented }
}

/// A request that may have gone through is never sent again: the comments are read anew, and show what is left to do.
pub fn publish(forge: &dyn Forge, review: &Review, head: &str) -> Result<Tally, Error> {
    let (mut tally, mut rounds) = (Tally::default(), 0);
    loop {
        rounds += 1;
        match plan(review, forge.own_comments()?).carry_out(forge, head, &mut tally) {
            Err(Error::Uncertain(_)) if rounds < MAX_ROUNDS => {}
            result => return result.map(|()| tally),
        }
    }
}

impl Plan<'_> {
    fn carry_out(mut self, forge: &dyn Forge, head: &str, tally: &mut Tally) -> Result<(), Error> {
        for comment in &self.delete {
            forge.delete(comment)?;
            tally.deleted += 1;
        }
        let mut batches: Vec<&[&Draft]> = self.post.chunks(forge.batch_size()).rev().collect();
        while let Some(batch) = batches.pop() {
            match forge.post_inline(head, batch) {
                Ok(()) => {
                    self.commented.extend(batch.iter().map(|draft| draft.key.clone()));
                    tally.posted += batch.len();
                }
                // One line that the forge does not take spoils its batch. Its finding ends up in the summary.
                Err(Error::Rejected(_)) if batch.len() > 1 => {
                    batches.extend(batch.chunks(batch.len().div_ceil(2)).rev())
                }
                Err(Error::Rejected(_)) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(body) = self.new_summary(&self.commented) {
            match &self.summary {
                Some(summary) => forge.edit_general(summary.id, &body)?,
                None => forge.post_general(&body)?,
            }
            tally.wrote_summary = true;
        }
        Ok(())
    }

    /// `None` if the summary is up to date, or if there never was anything to say.
    fn new_summary(&self, commented: &HashSet<String>) -> Option<String> {
        let body = self.review.summary(commented);
        match &self.summary {
            Some(summary) => (!summary.body.trim_end().lines().eq(body.trim_end().lines())).then_some(body),
            None => self.review.has_news().then_some(body),
        }
    }

    /// Says what would be done.
    pub fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut quote = |title: &str, body: &str| {
            writeln!(out, "{}", printable(title))?;
            body.lines().try_for_each(|line| writeln!(out, "{}", format!("| {}", printable(line)).trim_end()))?;
            writeln!(out)
        };
        for draft in &self.post {
            quote(&format!("Would comment on {}:{}", draft.path, draft.lines.start()), &draft.body)?;
        }
        let commented = self.post.iter().map(|draft| &draft.key).chain(&self.commented).cloned().collect();
        match self.new_summary(&commented) {
            Some(body) if self.summary.is_some() => quote("Would edit the summary", &body)?,
            Some(body) => quote("Would post a summary", &body)?,
            None => {}
        }
        writeln!(out, "Would post {} and remove {}.", count(self.post.len(), "inline comment"), self.delete.len())
    }
}
