//! An `experiment.toml` being edited.
//!
//! The file is the truth: without unsaved edits the text follows it. With them, a change on disk is held as a
//! conflict until the user chooses. The editor sees plain line feeds; the file keeps its own line ends and byte order mark.

use serde::{Deserialize, Serialize};

use crate::format::{editable, in_style_of};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    text: String,
    /// The file's content that `text` was edited from.
    base: String,
    /// The file's content, while it differs from both of the above.
    #[serde(skip)]
    conflict: Option<String>,
}

/// A side of a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Mine,
    File,
}

impl Document {
    pub fn new(content: String) -> Self {
        Self { text: editable(&content), base: content, conflict: None }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn edit(&mut self, text: &str) {
        self.text = editable(text);
    }

    pub fn is_unsaved(&self) -> bool {
        self.conflict.is_some() || self.text != editable(&self.base)
    }

    pub fn conflict(&self) -> Option<&str> {
        self.conflict.as_deref()
    }

    pub fn has_sweep(&self) -> bool {
        self.text.contains("sweep") && toml_edit::Document::parse(&*self.text).is_ok_and(|it| it.contains_key("sweep"))
    }

    /// What saving writes.
    pub fn content(&self) -> String {
        in_style_of(&self.base, &self.text)
    }

    /// The file was found to hold `content`.
    pub fn file_read(&mut self, content: String) {
        if content == self.base {
            self.conflict = None;
        } else if !self.is_unsaved() || self.text == editable(&content) {
            *self = Self::new(content);
        } else {
            self.conflict = Some(content);
        }
    }

    /// We wrote `content` to the file. Typing may have gone on meanwhile.
    pub fn file_written(&mut self, content: String) {
        (self.base, self.conflict) = (content, None);
    }

    /// Drops the unsaved edits.
    pub fn revert(&mut self) {
        *self = Self::new(self.conflict.take().unwrap_or_else(|| self.base.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outside_change_is_followed_unless_it_collides() {
        // The edit, the file's new content, and then the text and the conflict.
        for (edit, file, text, conflict) in [
            ("old", "theirs", "theirs", None),
            ("mine", "old", "mine", None),
            ("same", "same", "same", None),
            ("mine", "theirs", "mine", Some("theirs")),
        ] {
            let mut document = Document::new("old".into());
            document.edit(edit);
            document.file_read(file.into());
            assert_eq!((document.text(), document.conflict()), (text, conflict));
        }
    }

    #[test]
    fn a_file_keeps_its_line_ends_and_byte_order_mark() {
        let mut document = Document::new("\u{feff}a = 1\r\n".into());
        assert_eq!((document.text(), document.is_unsaved()), ("a = 1\n", false));
        document.edit("a = 1\nb = 2\n");
        assert_eq!(document.content(), "\u{feff}a = 1\r\nb = 2\r\n");
    }
}
