//! The page's timeline. Its calls travel as compact data, and a script draws only those in view.

use std::collections::{HashMap, HashSet};

use cuvet_report::{Effect, Lang};
use serde_json::json;

use crate::{Report, Sources, printable, words};

/// Each distinct text once.
#[derive(Default)]
struct Texts {
    list: Vec<String>,
    indices: HashMap<String, usize>,
}

impl Texts {
    fn index(&mut self, text: String) -> usize {
        *self.indices.entry(text).or_insert_with_key(|text| {
            self.list.push(printable(text));
            self.list.len() - 1
        })
    }
}

pub fn section(report: &Report, sources: &Sources, lang: Lang) -> String {
    let operations = report.operations();
    let heading = lang.pick("Timeline", "时间线");
    if operations.is_empty() {
        let why = lang.pick(
            "No calls were recorded. A JSON report holds them only when it is made with --trace or --html.",
            "没有记录任何调用。只有使用 --trace 或 --html 生成的 JSON 报告才包含它们。",
        );
        return format!("<section><h2>{heading}</h2><p>{why}</p></section>");
    }
    let places = report.findings().iter().flat_map(|finding| {
        let launches = finding.related.iter().filter(|related| related.role == cuvet_report::Role::Launched);
        launches.map(|related| &related.location).chain([&finding.location])
    });
    let guilty: HashSet<_> =
        places.filter(|place| place.line.is_some()).map(|place| (&place.file, place.line)).collect();

    let mut texts = Texts::default();
    let mut calls = Vec::new();
    // A block is its first call, its last, its size and its name.
    let mut blocks: Vec<(usize, usize, u64, usize)> = Vec::new();
    let mut live = HashMap::new();
    for (index, operation) in operations.iter().enumerate() {
        let effect = match &operation.effect {
            Effect::Allocate { .. } | Effect::Free { .. } if operation.failed => "memory",
            Effect::Allocate { address, bytes, name, .. } => {
                live.insert(*address, blocks.len());
                blocks.push((index, operations.len(), *bytes, texts.index(name.clone().unwrap_or_default())));
                "memory"
            }
            Effect::Free { address } => {
                live.remove(address).into_iter().for_each(|block| blocks[block].1 = index + 1);
                "memory"
            }
            Effect::Copy { .. } | Effect::Fill { .. } => "copy",
            Effect::Launch { .. } => "launch",
            Effect::Other => "other",
        };
        let place = &operation.location;
        calls.push((
            texts.index(effect.into()),
            texts.index(format!("{}({})", operation.call, operation.arguments.join(", "))),
            texts.index(if operation.failed { operation.result.clone() } else { operation.detail.clone() }),
            texts.index(sources.describe(place).rsplit('/').next().unwrap_or_default().into()),
            operation.stream,
            u8::from(operation.failed || guilty.contains(&(&place.file, place.line))),
        ));
    }
    let lanes = lang.pick(
        json!({"memory": "allocate, free", "copy": "copy, fill", "launch": "launch", "other": "other", "held": "bytes held", "blocks": "blocks", "stream": "stream"}),
        json!({"memory": "分配、释放", "copy": "复制、填充", "launch": "启动", "other": "其他", "held": "占用字节", "blocks": "内存块", "stream": "流"}),
    );
    // Inside a script element only `<` can end the data, and in JSON it occurs only within strings.
    let data = json!({"texts": texts.list, "calls": calls, "blocks": blocks, "words": lanes})
        .to_string()
        .replace('<', "\\u003c");

    let (count, omitted) = (words::grouped(operations.len() as u64), words::grouped(report.operations_omitted()));
    let mut about = lang.pick(
        format!("{count} calls, in order. Scroll to zoom, drag to move, click to find a call in the list."),
        format!("共 {count} 次调用，按顺序排列。滚动缩放，拖动平移，点击可在列表中定位。"),
    );
    if report.operations_omitted() > 0 {
        about +=
            &lang.pick(format!(" {omitted} later calls are left out."), format!("其后的 {omitted} 次调用未列出。"));
    }
    format!(
        r#"<section><h2>{heading}</h2><p>{about}</p><canvas id="chart"></canvas>
<p><input id="filter" type="search" placeholder="{filter}" aria-label="{filter}">
<label><input id="guilty" type="checkbox"> {guilty}</label> <output id="shown"></output></p>
<div id="calls" tabindex="0"><div id="rows"></div></div></section>
<script id="data" type="application/json">{data}</script>
<script>{script}</script>"#,
        filter = lang.pick("Filter by call, variable or file", "按调用、变量或文件筛选"),
        guilty = lang.pick("only failures and lines with findings", "只看失败的调用和有问题的行"),
        script = include_str!("timeline.js"),
    )
}
