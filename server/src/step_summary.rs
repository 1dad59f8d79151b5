//! A step's own Markdown, for a check or a page. It keeps its tables, lists and emphasis. But a pull request wrote it,
//! so its links, images, HTML and mentions become text.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// It is one line, and so one block of HTML to any Markdown around it.
pub fn to_html(markdown: &str) -> String {
    let is_code = std::cell::Cell::new(false);
    let text = |text: &str| Event::Text(if is_code.get() { text.to_owned() } else { unlinked(text) }.into());
    let tame = |event| match event {
        Event::Start(Tag::Link { .. } | Tag::Image { .. }) | Event::End(TagEnd::Link | TagEnd::Image) => None,
        Event::Start(Tag::CodeBlock(_)) => {
            is_code.set(true);
            Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)))
        }
        Event::End(TagEnd::CodeBlock) => {
            is_code.set(false);
            Some(event)
        }
        Event::Text(raw) | Event::Html(raw) | Event::InlineHtml(raw) => Some(text(&raw)),
        other => Some(other),
    };
    let mut html = "<div>".to_owned();
    let events = Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    pulldown_cmark::html::push_html(&mut html, pulldown_cmark::TextMergeStream::new(events).filter_map(tame));
    // No tag has a line break inside it, and between a table's tags one would only be moved out of the table.
    html.replace(">\n<", "><").replace('\n', "&#10;").replace('\r', "") + "</div>"
}

/// A word joiner, which is invisible, stops GitHub from linking these.
fn unlinked(text: &str) -> String {
    text.replace('@', "@\u{2060}").replace('#', "#\u{2060}").replace("://", ":\u{2060}//")
}
