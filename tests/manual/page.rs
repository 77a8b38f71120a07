//! What a page of Markdown holds that can be checked.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    folder: PathBuf,
    anchors: Vec<String>,
    pub links: Vec<String>,
    /// All that is set as code, in a line or in a block.
    pub code: Vec<String>,
    pub examples: Vec<Example>,
}

/// A block of code, or a hidden step.
pub struct Example {
    /// What follows its opening fence, such as `sh no-run`.
    pub fence: String,
    pub text: String,
}

impl Page {
    pub fn read(path: &Path) -> Self {
        Self::parse(path.parent().unwrap(), &std::fs::read_to_string(path).unwrap())
    }

    pub fn parse(folder: &Path, markdown: &str) -> Self {
        let mut page = Self { folder: folder.into(), ..Self::default() };
        let (mut text, mut fence) = (String::new(), String::new());
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                Event::Start(Tag::Heading { .. } | Tag::HtmlBlock) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    fence = if let CodeBlockKind::Fenced(words) = kind { words.to_string() } else { String::new() };
                }
                Event::Text(part) | Event::Html(part) => text += &part,
                Event::Code(code) => {
                    text += &code;
                    page.code.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => {
                    page.code.push(text.clone());
                    page.examples.push(Example { fence: fence.clone(), text: text.clone() });
                }
                Event::End(TagEnd::HtmlBlock) => page.examples.extend(hidden_step(&text)),
                _ => {}
            }
        }
        page
    }

    /// Those to the web are not followed.
    pub fn broken_links(&self) -> impl Iterator<Item = String> {
        let broken = self.links.iter().filter(|link| !link.contains("://") && !self.resolves(link));
        broken.map(|link| format!("the link `{link}` leads nowhere"))
    }

    fn resolves(&self, link: &str) -> bool {
        match link.split_once('#') {
            None => self.folder.join(link).exists(),
            Some(("", anchor)) => self.anchors.iter().any(|own| own == anchor),
            Some((file, anchor)) => {
                self.resolves(file) && Self::read(&self.folder.join(file)).resolves(&format!("#{anchor}"))
            }
        }
    }
}

fn hidden_step(html: &str) -> Option<Example> {
    let text = html.trim().strip_prefix("<!-- sh:")?.strip_suffix("-->")?;
    Some(Example { fence: "sh".into(), text: text.into() })
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading
        .to_lowercase()
        .replace(' ', "-")
        .replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
}
