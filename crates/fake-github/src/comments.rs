//! Comments on pull requests.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use crate::accounts::{Account, AccountKind};
use crate::github::now;
use crate::{Pull, Webhook};

const LONGEST_BODY_CHARACTERS: usize = 65536;

#[derive(Clone, Debug)]
pub struct Comment {
    pub id: u64,
    /// The author's login.
    pub user: String,
    pub body: String,
    /// The App's.
    pub reactions: Vec<String>,
    pub(crate) author: Account,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
}

impl Pull {
    /// Returns the new comment's id.
    pub async fn comment(&self, user: &str, body: &str) -> Result<u64> {
        let github = &self.repository.github;
        let (comment, event) = self.add_comment(github.user(user), body)?;
        github.announce(vec![event]).await;
        Ok(comment.id)
    }

    /// Edits a comment as its author.
    pub async fn edit_comment(&self, id: u64, body: &str) -> Result<()> {
        check_body(body)?;
        let edited = self.change(|pull| {
            let comment = pull.comments.iter_mut().find(|comment| comment.id == id)?;
            comment.updated_at = now();
            Some((std::mem::replace(&mut comment.body, body.into()), comment.clone()))
        });
        let (old, comment) = edited.with_context(|| format!("pull request {} has no comment {id}", self.number()))?;
        let event = self.comment_event("edited", &comment, json!({ "changes": { "body": { "from": old } } }));
        self.repository.github.announce(vec![event]).await;
        Ok(())
    }

    /// Oldest first.
    pub fn comments(&self) -> Vec<Comment> {
        self.read(|pull| pull.comments.clone())
    }

    /// Waits for the App's first comment after the one with that id.
    pub async fn wait_for_reply(&self, after_comment: u64) -> Comment {
        let is_reply = |comment: &Comment| comment.id > after_comment && comment.author.kind == AccountKind::Bot;
        self.repository.github.wait_for(|| self.comments().into_iter().find(is_reply)).await
    }

    /// Waits for the App's first reaction to the comment with that id.
    pub async fn wait_for_reaction(&self, comment: u64) -> String {
        let first = || self.comments().into_iter().find(|it| it.id == comment)?.reactions.into_iter().next();
        self.repository.github.wait_for(first).await
    }

    pub(crate) fn add_comment(&self, author: Account, body: &str) -> Result<(Comment, Webhook)> {
        check_body(body)?;
        let id = self.repository.github.state().next_id();
        let user = author.login.clone();
        let comment = Comment {
            id,
            user,
            body: body.into(),
            reactions: Vec::new(),
            author,
            created_at: now(),
            updated_at: now(),
        };
        self.change(|pull| pull.comments.push(comment.clone()));
        let event = self.comment_event("created", &comment, json!({}));
        Ok((comment, event))
    }
}

fn check_body(body: &str) -> Result<()> {
    ensure!(!body.trim().is_empty(), "Body cannot be blank");
    let fits = body.chars().count() <= LONGEST_BODY_CHARACTERS;
    ensure!(fits, "Body is too long (maximum is {LONGEST_BODY_CHARACTERS} characters)");
    Ok(())
}
