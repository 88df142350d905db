//! Draws a finding: the host variable, the block that it points to and the bytes accessed, or else its history.

use cuvet_report::{Finding, Lang, Picture, Role, Space};

use crate::markup::escape;
use crate::{Sources, words};

const BLOCK_LEFT: f64 = 310.0;
const BLOCK_WIDTH: f64 = 380.0;
const BLOCK_RIGHT: f64 = BLOCK_LEFT + BLOCK_WIDTH;
/// The room on each side for bytes outside the block. Distances there are not to scale.
const MARGIN: f64 = 100.0;
const THINNEST: f64 = 8.0;
const LONGEST_NAME: usize = 22;

pub fn draw(finding: &Finding, sources: &Sources, lang: Lang) -> String {
    let (height, shapes) = match &finding.picture {
        Some(picture) => (140, memory(picture, lang)),
        None => (64, history(finding, sources, lang)),
    };
    format!(r#"<svg viewBox="0 0 900 {height}" role="img" aria-label="{}">{shapes}</svg>"#, escape(&finding.message))
}

fn rectangle(class: &str, left: f64, right: f64, top: u32, height: u32) -> String {
    format!(r#"<rect class="{class}" x="{left:.1}" y="{top}" width="{:.1}" height="{height}" rx="3"/>"#, right - left)
}

fn text(class: &str, x: f64, y: u32, text: &str) -> String {
    format!(r#"<text class="{class}" x="{x:.1}" y="{y}">{}</text>"#, escape(text))
}

fn shorten(name: &str, most: usize) -> String {
    let length = name.chars().count();
    if length <= most {
        name.into()
    } else {
        format!("…{}", name.chars().skip(length + 1 - most).collect::<String>())
    }
}

fn memory(picture: &Picture, lang: Lang) -> String {
    let size = words::grouped(picture.size);
    let space = space(picture.space, lang);
    let mut caption = lang.pick(format!("{size} bytes of {space}"), format!("{size} 字节的{space}"));
    if picture.freed {
        caption += lang.pick(", freed", "，已释放");
    }
    let mut svg = rectangle(if picture.freed { "block freed" } else { "block" }, BLOCK_LEFT, BLOCK_RIGHT, 56, 40);
    svg += &text("caption", (BLOCK_LEFT + BLOCK_RIGHT) / 2.0, 48, &caption);
    svg += &text("tick", BLOCK_LEFT, 110, "0");
    svg += &text("tick", BLOCK_RIGHT, 110, &size);

    if let Some(neighbour) = &picture.neighbour {
        let (left, right) = if picture.offset < 0 { (BLOCK_LEFT - MARGIN, BLOCK_LEFT) } else { (BLOCK_RIGHT, 890.0) };
        svg += &rectangle("neighbour", left, right, 56, 40);
        svg += &text("name", (left + right) / 2.0, 48, &shorten(neighbour, LONGEST_NAME));
    }
    svg += &access(picture, lang);
    if let Some(object) = &picture.object {
        svg += &text("name", (BLOCK_LEFT + BLOCK_RIGHT) / 2.0, 81, &shorten(object, 2 * LONGEST_NAME));
    }
    if let Some(pointer) = &picture.pointer {
        svg += &rectangle("variable", 10.0, 190.0, 56, 40);
        svg += &text("name", 100.0, 81, &shorten(pointer, LONGEST_NAME));
        svg += &text("caption", 100.0, 112, lang.pick("host variable", "主机变量"));
        // Where the finding is about the pointer itself, the arrow shows where it has strayed.
        let tip = if picture.length == 0 { position(picture, picture.offset.into()) } else { BLOCK_LEFT };
        svg += &format!(r#"<path class="arrow" d="M100 56V18H{tip:.1}V54m-5 -8l5 8l5 -8"/>"#);
    }
    svg
}

/// Inside the block in proportion; outside it ever more slowly, so that any distance fits.
fn position(picture: &Picture, offset: i128) -> f64 {
    let size = picture.size.max(1) as f64;
    let beyond = |bytes: f64| (MARGIN - THINNEST) * bytes / (bytes + size * MARGIN / BLOCK_WIDTH);
    match offset as f64 {
        at if at < 0.0 => BLOCK_LEFT - beyond(-at),
        at if at > size => BLOCK_RIGHT + beyond(at - size),
        at => BLOCK_LEFT + BLOCK_WIDTH * at / size,
    }
}

fn access(picture: &Picture, lang: Lang) -> String {
    let (start, size) = (i128::from(picture.offset), i128::from(picture.size));
    let end = start + i128::from(picture.length);
    let at = |offset| position(picture, offset);
    let mut svg = String::new();
    if start.max(0) < end.min(size) {
        // Bytes inside the block are the culprit only when none lies outside.
        let class = if start >= 0 && end <= size { "bad" } else { "touched" };
        let left = at(start.max(0)).min(BLOCK_RIGHT - THINNEST);
        svg += &rectangle(class, left, at(end.min(size)).max(left + THINNEST), 60, 32);
    }
    if start < end.min(0) {
        svg += &rectangle("bad", at(start).min(at(end.min(0)) - THINNEST), at(end.min(0)), 60, 32);
    }
    if start.max(size) < end {
        svg += &rectangle("bad", at(start.max(size)), at(end).max(at(start.max(size)) + THINNEST), 60, 32);
    }
    let (length, outside) = (words::grouped(picture.length), end - start - (end.min(size) - start.max(0)).max(0));
    let words = match (picture.length, outside) {
        (0, _) if start == 0 => return svg,
        (0, _) => lang.pick(format!("points to offset {start}"), format!("指向偏移 {start}")),
        _ if outside == end - start => lang.pick(
            format!("{length} bytes at offset {start}, outside the block"),
            format!("偏移 {start} 处的 {length} 字节，完全越界"),
        ),
        (_, 0) => lang.pick(format!("{length} bytes at offset {start}"), format!("偏移 {start} 处的 {length} 字节")),
        _ => lang.pick(
            format!("{length} bytes at offset {start}, {outside} of them outside"),
            format!("偏移 {start} 处的 {length} 字节，其中 {outside} 字节越界"),
        ),
    };
    svg + &text("alarm", at(if end > size { end } else { start }).min(720.0), 130, &words)
}

fn space(space: Space, lang: Lang) -> &'static str {
    match space {
        Space::Device => lang.pick("device memory", "设备内存"),
        Space::Host => lang.pick("host memory", "主机内存"),
        Space::Pinned => lang.pick("pinned memory", "锁页内存"),
        Space::Managed => lang.pick("managed memory", "托管内存"),
        Space::Shared => lang.pick("shared memory", "共享内存"),
        Space::Constant => lang.pick("constant memory", "常量内存"),
        Space::Local => lang.pick("local memory", "局部内存"),
    }
}

/// For a finding that has no block to show: the steps that led to it.
fn history(finding: &Finding, sources: &Sources, lang: Lang) -> String {
    let before = finding.related.iter().filter(|related| ![Role::Consequence, Role::Used].contains(&related.role));
    let steps = before.take(3).map(|related| ("variable", words::label(related, lang), &related.location));
    let mut svg = String::new();
    for (index, (class, label, place)) in steps.chain([("bad", finding.kind.name(), &finding.location)]).enumerate() {
        let left = 10.0 + 225.0 * index as f64;
        if index > 0 {
            svg += &format!(r#"<path class="arrow" d="M{} 32h21m-8 -5l8 5l-8 5"/>"#, left - 23.0);
        }
        svg += &rectangle(&format!("{class} step"), left, left + 200.0, 8, 48);
        svg += &text("caption", left + 100.0, 28, &shorten(&label.replace('`', ""), 30));
        svg += &text("tick", left + 100.0, 46, &shorten(&sources.describe(place), 32));
    }
    svg
}
